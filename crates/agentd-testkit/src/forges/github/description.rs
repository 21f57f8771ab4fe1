//! GitHub's own description of its API, which every request and answer has to fit.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, LazyLock, Mutex};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::schema::Schema;
use crate::forges::scripted::{Answer, Call};
use crate::installed;

const FILE: &str = "lib/node_modules/@octokit/openapi/generated/api.github.com.json";

static DESCRIPTION: LazyLock<Description> = LazyLock::new(|| {
    let path = format!("{}/{FILE}", installed("github-api"));
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    serde_json::from_str(text.leak()).unwrap()
});

/// The file has 13 MB, so a part is parsed only when it is needed.
type Unparsed = HashMap<String, &'static RawValue>;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
struct Description {
    paths: Unparsed,
    components: HashMap<String, Unparsed>,
    #[serde(skip)]
    schemas: Mutex<HashMap<String, Arc<Schema>>>,
}

/// One method on one path.
pub struct Operation(Value);

impl Operation {
    /// `path` is as the description has it, such as `/repos/{owner}/{repo}`.
    pub fn find(method: &str, path: &str) -> Result<Self, String> {
        let methods = DESCRIPTION.paths.get(path).map(|it| parse(it)).unwrap_or_default();
        let operation = methods.get(method.to_lowercase()).cloned();
        operation.map(Self).ok_or_else(|| "the description has no such route".into())
    }

    pub fn check_request(&self, call: &Call) -> Result<(), String> {
        let parameters = self.0["parameters"].as_array().into_iter().flatten().map(follow);
        let parameters: Vec<Value> = parameters.filter(|it| it["in"] == "query").collect();
        for (name, text) in &call.query {
            let parameter = parameters.iter().find(|it| it["name"] == **name);
            let source = &parameter.ok_or(format!("there is no parameter {name}"))?["schema"];
            let value = match source["type"].as_str() {
                Some("integer" | "boolean") => text.parse().unwrap_or_default(),
                _ => Value::from(&**text),
            };
            schema(source).check(&value).map_err(|error| format!("in {name}, {error}"))?;
        }

        match content(&self.0["requestBody"]) {
            Some(schema) => schema.check(&call.body).map_err(|it| format!("in the request, {it}")),
            None if call.body.is_null() => Ok(()),
            None => Err("it takes no body".into()),
        }
    }

    /// Fills the answer out with the fields that no test cares about, and then checks it.
    pub fn complete(&self, answer: &mut Answer) -> Result<(), String> {
        let Some(response) = self.0["responses"].get(answer.status.to_string()) else {
            // GitHub answers these anywhere, and lists them only here and there.
            let is_general = [401, 403, 404].contains(&answer.status);
            return is_general.ok_or(format!("it never answers {}", answer.status));
        };
        let Some(schema) = content(response) else { return Ok(()) };
        schema.fill(&mut answer.body);
        schema.check(&answer.body).map_err(|error| format!("in the answer, {error}"))
    }
}

fn content(message: &Value) -> Option<Arc<Schema>> {
    follow(message)["content"]["application/json"].get("schema").map(schema)
}

fn schema(source: &Value) -> Arc<Schema> {
    let mut schemas = DESCRIPTION.schemas.lock().unwrap();
    let compile = || Arc::new(Schema::new(resolved(source)));
    Arc::clone(schemas.entry(source.to_string()).or_insert_with(compile))
}

/// What `value` refers to, or else itself.
fn follow(value: &Value) -> Value {
    let target = value["$ref"].as_str().and_then(|it| it.strip_prefix("#/components/"));
    match target.and_then(|it| it.split_once('/')) {
        Some((section, name)) => parse(DESCRIPTION.components[section][name]),
        None => value.clone(),
    }
}

fn resolved(value: &Value) -> Value {
    match value {
        _ if value["$ref"].is_string() => resolved(&follow(value)),
        Value::Array(list) => list.iter().map(resolved).collect(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (key, resolved(it))).collect(),
        other => other.clone(),
    }
}

fn parse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap()
}

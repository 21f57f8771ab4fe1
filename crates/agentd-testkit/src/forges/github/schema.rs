//! A schema of an OpenAPI description, with its references resolved.

use boon::{Compiler, Draft, SchemaIndex, Schemas};
use serde_json::{Map, Value, json};

pub struct Schema {
    source: Value,
    compiled: Schemas,
    index: SchemaIndex,
}

impl Schema {
    pub fn new(source: Value) -> Self {
        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        compiler.set_default_draft(Draft::V4);
        compiler.enable_format_assertions();
        compiler.add_resource("urn:schema", with_nulls(&source)).unwrap();
        let index = compiler.compile("urn:schema", &mut compiled).unwrap();
        Self { source, compiled, index }
    }

    /// Also refuses a field that the schema allows only by not naming it.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if let Some(field) = unknown_field(&self.source, value) {
            return Err(format!("there is no field {field}"));
        }
        self.compiled.validate(value, self.index).map_err(|error| format!("{error:#}"))
    }

    /// Adds the required fields that `value` lacks, each with a value that says nothing.
    pub fn fill(&self, value: &mut Value) {
        fill(&self.source, value);
    }
}

/// OpenAPI 3.0's `nullable` is no part of JSON Schema.
fn with_nulls(schema: &Value) -> Value {
    match schema {
        Value::Array(list) => list.iter().map(with_nulls).collect(),
        Value::Object(fields) => {
            let plain = fields.iter().map(|(key, it)| (key.clone(), with_nulls(it))).collect();
            match schema["nullable"] == true {
                true => json!({ "anyOf": [{ "type": "null" }, Value::Object(plain)] }),
                false => Value::Object(plain),
            }
        }
        other => other.clone(),
    }
}

fn alternatives(schema: &Value) -> Option<&Vec<Value>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array())
}

/// Of several alternatives, the first that knows all of `value`'s fields.
fn alternative_for<'a>(schema: &'a Value, value: &Value) -> &'a Value {
    let Some(all) = alternatives(schema).filter(|_| schema["properties"].is_null()) else {
        return schema;
    };
    let fits = |it: &&Value| it["properties"].is_object() && unknown_field(it, value).is_none();
    all.iter().find(fits).unwrap_or(&all[0])
}

fn unknown_field(schema: &Value, value: &Value) -> Option<String> {
    let schema = alternative_for(schema, value);
    match value {
        Value::Array(list) => list.iter().find_map(|it| unknown_field(&schema["items"], it)),
        Value::Object(fields) => {
            let known = schema["properties"].as_object()?;
            fields.iter().find_map(|(name, value)| match known.get(name) {
                Some(schema) => unknown_field(schema, value),
                None => Some(name.clone()),
            })
        }
        _ => None,
    }
}

fn fill(schema: &Value, value: &mut Value) {
    let schema = alternative_for(schema, value);
    match value {
        Value::Array(list) => list.iter_mut().for_each(|it| fill(&schema["items"], it)),
        Value::Object(fields) => {
            let known = &schema["properties"];
            for name in schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str)
            {
                fields.entry(name).or_insert_with(|| blank(&known[name]));
            }
            fields.iter_mut().for_each(|(name, value)| fill(&known[name], value));
        }
        _ => {}
    }
}

fn blank(schema: &Value) -> Value {
    if schema["nullable"] == true {
        return Value::Null;
    }
    if let Some(first) = schema["enum"].get(0) {
        return first.clone();
    }
    match (schema["type"].as_str(), schema["format"].as_str()) {
        (_, Some("date-time")) => "2020-01-01T00:00:00Z".into(),
        (_, Some("uri")) => "https://unused.invalid/".into(),
        (Some("string"), _) => "".into(),
        (Some("integer" | "number"), _) => 0.into(),
        (Some("boolean"), _) => false.into(),
        (Some("array"), _) => json!([]),
        _ => Map::new().into(),
    }
}

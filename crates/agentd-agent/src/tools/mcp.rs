//! The tools of the MCP servers that the profile names.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use agentd_core::agent::Image;
use agentd_host::child::{self, Child};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolRequestParams, JsonObject, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use serde_json::Value;
use tokio::time::timeout;

use super::output::Outputs;
use crate::journal::warn;
use crate::model::ToolSpec;

/// Long enough for `npx` to fetch a server.
const START_PATIENCE: Duration = Duration::from_secs(120);
const CALL_PATIENCE: Duration = Duration::from_secs(600);
const MAX_NAME_LENGTH: usize = 64;

#[derive(Default)]
pub struct Servers {
    running: Vec<(RunningService<RoleClient, ()>, Child)>,
    /// By the name that the model sees, with the index of its server.
    tools: BTreeMap<String, (usize, Tool)>,
}

impl Servers {
    pub async fn start(commands: impl Iterator<Item = (&String, &Vec<String>)>) -> Self {
        let start = async |(name, words): (&String, &Vec<String>)| {
            let started =
                timeout(START_PATIENCE, connect(words)).await.context("it gave no answer");
            (name.clone(), started.flatten())
        };
        let mut servers = Self::default();
        for (server, started) in futures_util::future::join_all(commands.map(start)).await {
            match started {
                Ok((service, child, tools)) => {
                    tools.into_iter().for_each(|tool| servers.add(&server, tool));
                    servers.running.push((service, child));
                }
                Err(error) => warn(&format!("the MCP server {server} is skipped: {error:#}")),
            }
        }
        servers
    }

    /// Providers take fewer characters in a name than MCP does, and shorter names.
    fn add(&mut self, server: &str, tool: Tool) {
        let plain = tool.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let mut name = format!("{server}__{plain}");
        if name.len() > MAX_NAME_LENGTH || self.has(&name) {
            name = format!("{name:.58}_{}", self.tools.len());
        }
        self.tools.insert(name, (self.running.len(), tool));
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    pub fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|(name, (_, tool))| ToolSpec {
            name: name.clone(),
            description: tool.description.as_deref().unwrap_or_default().into(),
            schema: plain_object(&tool.input_schema),
        })
    }

    pub async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        outputs: &Outputs,
    ) -> Result<(String, Option<Image>)> {
        let (server, tool) = &self.tools[name];
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        let calling = timeout(CALL_PATIENCE, self.running[*server].0.call_tool(request));
        let result = calling.await.context("the server gave no answer")??;
        let (output, mut image) = (outputs.open()?, None);
        let blocks = serde_json::to_value(&result.content)?;
        for block in blocks.as_array().into_iter().flatten() {
            let field = |name| block[name].as_str().unwrap_or_default().to_owned();
            let text = match (field("type").as_str(), block["resource"]["text"].as_str()) {
                ("text", _) => field("text"),
                (_, Some(text)) => text.into(),
                ("resource_link", _) => field("uri"),
                ("image", _) if image.is_none() => {
                    image = super::files::as_image(&BASE64_STANDARD.decode(field("data"))?).ok();
                    "[An image.]".into()
                }
                (kind, _) => format!("[Content of the type {kind} is left out.]"),
            };
            output.push((text + "\n").as_bytes());
        }
        match result.structured_content {
            Some(data) if !repeats(&data, &blocks) => output.push(data.to_string().as_bytes()),
            _ if result.content.is_empty() => output.push(b"Done."),
            _ => {}
        }
        ensure!(result.is_error != Some(true), "{}", output.shown());
        Ok((output.shown(), image))
    }
}

/// Many servers send the same twice: as `blocks` of content, and as `data`, bare or in one field.
fn repeats(data: &Value, blocks: &Value) -> bool {
    let only_field = data.as_object().and_then(|fields| match fields.len() {
        1 => fields.values().next(),
        _ => None,
    });
    let is_in = |data: &Value, block: &Value| {
        let text = block["text"].as_str().unwrap_or_default();
        data == text || serde_json::from_str::<Value>(text).is_ok_and(|json| json == *data)
    };
    let all_blocks = || blocks.as_array().into_iter().flatten();

    [Some(data), only_field]
        .into_iter()
        .flatten()
        .any(|data| all_blocks().any(|block| data == blocks || is_in(data, block)))
}

/// One schema that a provider refuses fails every request. The server checks the arguments anyway.
fn plain_object(schema: &JsonObject) -> Value {
    let mut schema = schema.clone();
    let alternatives =
        ["anyOf", "oneOf", "allOf"].map(|key| schema.remove(key).unwrap_or_default());
    let own = schema.remove("properties").unwrap_or_default();
    let others =
        alternatives.iter().flat_map(Value::as_array).flatten().map(|other| &other["properties"]);
    let properties =
        others.chain([&own]).flat_map(Value::as_object).flat_map(JsonObject::clone).collect();
    schema.extend([
        ("type".into(), "object".into()),
        ("properties".into(), Value::Object(properties)),
    ]);
    schema.into()
}

async fn connect(words: &[String]) -> Result<(RunningService<RoleClient, ()>, Child, Vec<Tool>)> {
    let attempt = async |lifecycle, stderr| {
        let mut command = child::command(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stderr::<Stdio>(stderr);
        let mut child =
            Child::spawn(&mut command).with_context(|| format!("cannot run {}", words[0]))?;
        let service = ().serve_with_lifecycle((child.stdout(), child.stdin()), lifecycle).await?;
        let tools = service.list_all_tools().await?;
        anyhow::Ok((service, child, tools))
    };
    // The older handshake first: a server that knows only that may crash on the newer one.
    let newer = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    match attempt(ClientLifecycleMode::Initialize, Stdio::inherit()).await {
        Err(error) => attempt(newer, Stdio::null()).await.or(Err(error)),
        connected => connected,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn structured_content_is_left_out_only_if_the_text_says_the_same() {
        let said = |text: &str| json!([{ "type": "text", "text": text }]);
        assert!(repeats(&json!({ "a": 1, "b": 2 }), &said(r#"{ "b": 2, "a": 1 }"#)));
        assert!(repeats(&json!({ "result": "hello" }), &said("hello")));
        assert!(repeats(&json!({ "content": said("hello") }), &said("hello")));
        assert!(!repeats(&json!({ "rows": [1, 2] }), &said("Found 2 rows.")));
        assert!(!repeats(&json!({ "rows": [] }), &json!([])));
    }

    #[test]
    fn every_schema_becomes_an_object_with_properties() {
        let plain = |schema: Value| plain_object(schema.as_object().unwrap());
        assert_eq!(plain(json!({})), json!({ "type": "object", "properties": {} }));
        assert_eq!(
            plain(json!({ "anyOf": [{ "properties": { "a": {} } }], "properties": { "b": {} } })),
            json!({ "type": "object", "properties": { "a": {}, "b": {} } })
        );
    }
}

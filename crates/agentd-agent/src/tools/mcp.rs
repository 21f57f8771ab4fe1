//! The tools of the MCP servers that the profile names.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use agentd_core::agent::Image;
use agentd_host::child::{self, Child};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolRequestParams, CallToolResult, JsonObject, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use serde_json::Value;
use tokio::time::timeout;

use super::files::as_image;
use super::output::{Output, Outputs};
use crate::console::warn;
use crate::model::ToolSpec;

/// Long enough for `npx` to fetch a server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_NAME_LENGTH: usize = 64;

#[derive(Default)]
pub struct McpServers {
    servers: Vec<Server>,
    /// By the name that the model sees.
    tools: BTreeMap<String, ServedTool>,
}

struct Server {
    service: RunningService<RoleClient, ()>,
    /// Dropping this kills the server.
    _process: Child,
}

struct ServedTool {
    /// An index into `servers`.
    server: usize,
    tool: Tool,
}

impl McpServers {
    /// `commands` are by the servers' names.
    pub async fn start(commands: &BTreeMap<String, Vec<String>>) -> Self {
        let start = async |command: &Vec<String>| {
            timeout(START_TIMEOUT, connect(command)).await.context("it gave no answer")?
        };
        let results = futures_util::future::join_all(commands.values().map(start)).await;

        let mut all = Self::default();
        for (name, result) in commands.keys().zip(results) {
            match result {
                Ok((server, tools)) => all.add(name, server, tools),
                Err(error) => warn(&format!("the MCP server {name} is skipped: {error:#}")),
            }
        }
        all
    }

    fn add(&mut self, server_name: &str, server: Server, tools: Vec<Tool>) {
        for tool in tools {
            let name = self.name_for(server_name, &tool);
            self.tools.insert(name, ServedTool { server: self.servers.len(), tool });
        }
        self.servers.push(server);
    }

    /// Providers take fewer characters in a name than MCP does, and shorter names.
    fn name_for(&self, server_name: &str, tool: &Tool) -> String {
        let plain = tool.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let name = format!("{server_name}__{plain}");
        if name.len() > MAX_NAME_LENGTH || self.has(&name) {
            return format!("{name:.58}_{}", self.tools.len());
        }
        name
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    pub fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|(name, ServedTool { tool, .. })| ToolSpec {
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
        let ServedTool { server, tool } = &self.tools[name];
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        let calling = timeout(CALL_TIMEOUT, self.servers[*server].service.call_tool(request));
        let result = calling.await.context("the server gave no answer")??;

        let output = outputs.open()?;
        let image = write_result(&result, &output)?;
        ensure!(result.is_error != Some(true), "{}", output.shown());
        Ok((output.shown(), image))
    }
}

/// Writes `result` as text, and returns its first image.
fn write_result(result: &CallToolResult, output: &Output) -> Result<Option<Image>> {
    let blocks = serde_json::to_value(&result.content)?;

    let mut image = None;
    for block in blocks.as_array().into_iter().flatten() {
        let field = |name| block[name].as_str().unwrap_or_default().to_owned();
        let text = match (field("type").as_str(), block["resource"]["text"].as_str()) {
            ("text", _) => field("text"),
            (_, Some(text)) => text.into(),
            ("resource_link", _) => field("uri"),
            ("image", _) if image.is_none() => {
                image = as_image(&BASE64_STANDARD.decode(field("data"))?).ok();
                "[An image.]".into()
            }
            (kind, _) => format!("[Content of the type {kind} is left out.]"),
        };
        output.push((text + "\n").as_bytes());
    }

    match &result.structured_content {
        Some(data) if !repeats(data, &blocks) => output.push(data.to_string().as_bytes()),
        _ if result.content.is_empty() => output.push(b"Done."),
        _ => {}
    }
    Ok(image)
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
    let is_in_blocks = |data: &Value| {
        let mut each = blocks.as_array().into_iter().flatten();
        each.any(|block| data == blocks || is_in(data, block))
    };

    is_in_blocks(data) || only_field.is_some_and(is_in_blocks)
}

/// One schema that a provider refuses fails every request. The server checks the arguments anyway.
fn plain_object(schema: &JsonObject) -> Value {
    let mut schema = schema.clone();

    let mut properties = JsonObject::new();
    for key in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(alternatives)) = schema.remove(key) else { continue };
        for alternative in alternatives {
            properties.extend(alternative["properties"].as_object().cloned().unwrap_or_default());
        }
    }
    if let Some(Value::Object(own)) = schema.remove("properties") {
        properties.extend(own);
    }

    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema.into()
}

/// The older handshake comes first: a server that knows only that may crash on the newer one.
async fn connect(command: &[String]) -> Result<(Server, Vec<Tool>)> {
    let first_error = match launch(command, ClientLifecycleMode::Initialize, Stdio::inherit()).await
    {
        Ok(connected) => return Ok(connected),
        Err(error) => error,
    };

    let newer = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    launch(command, newer, Stdio::null()).await.or(Err(first_error))
}

async fn launch(
    words: &[String],
    lifecycle: ClientLifecycleMode,
    stderr: Stdio,
) -> Result<(Server, Vec<Tool>)> {
    let mut command = child::command(&words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stderr(stderr);
    let mut child =
        Child::spawn(&mut command).with_context(|| format!("cannot run {}", words[0]))?;

    let service = ().serve_with_lifecycle((child.stdout(), child.stdin()), lifecycle).await?;
    let tools = service.list_all_tools().await?;
    Ok((Server { service, _process: child }, tools))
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

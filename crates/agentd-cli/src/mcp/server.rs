//! Serves a set of tools over MCP on stdio.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::failure::Failure;

/// About the 10,000 tokens that clients let a result have.
pub const MAX_RESULT_BYTES: usize = 32 << 10;

/// Clients give up on a call of which they hear nothing.
const PROGRESS_PERIOD: Duration = Duration::from_secs(30);

/// Its future is dropped when the client cancels the call, or leaves.
type Handler = Box<dyn Fn(JsonObject) -> BoxFuture<'static, Result<String>> + Send + Sync>;

/// Clients ask their user before a tool that writes.
#[derive(PartialEq)]
pub enum Access {
    Reads,
    Writes,
}

pub struct Server {
    instructions: &'static str,
    tools: Vec<(Tool, Handler)>,
}

impl Server {
    pub fn new(instructions: &'static str) -> Self {
        Self { instructions, tools: Vec::new() }
    }

    /// The doc comments on the fields of `A` describe the arguments to the model.
    pub fn add<A, F>(
        &mut self,
        name: &'static str,
        access: Access,
        description: &'static str,
        call: impl Fn(A) -> F + Send + Sync + 'static,
    ) where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let tool = Tool::new(name, description, JsonObject::new())
            .with_input_schema::<A>()
            .annotate(ToolAnnotations::new().read_only(access == Access::Reads));

        let handler = move |arguments: JsonObject| match serde_json::from_value(arguments.into()) {
            Ok(arguments) => call(arguments).boxed(),
            Err(error) => {
                let error = anyhow!("the arguments do not fit the tool's schema: {error}");
                std::future::ready(Err(error)).boxed()
            }
        };
        self.tools.push((tool, Box::new(handler)));
    }

    /// Returns when the client has closed stdin.
    pub async fn serve_stdio(self) -> Result<()> {
        let service = self.serve(rmcp::transport::stdio()).await;
        let service =
            service.context("no MCP client spoke on stdin; let one start this command")?;
        service.waiting().await?;
        Ok(())
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("agentd", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools.iter().map(|(tool, _)| tool.clone());
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some((_, call)) = self.tools.iter().find(|(tool, _)| tool.name == request.name) else {
            return Err(ErrorData::invalid_params("no such tool; tools/list has them", None));
        };

        let result = tokio::select! {
            result = call(request.arguments.unwrap_or_default()) => result,
            () = report_progress_until_cancelled(&context) => Err(anyhow!("the call was cancelled")),
        };
        let content = |text| vec![ContentBlock::text(bounded(text))];
        Ok(match result {
            Ok(text) => CallToolResult::success(content(text)).into(),
            Err(error) => CallToolResult::error(content(explain(&error))).into(),
        })
    }
}

async fn report_progress_until_cancelled(context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else {
        return context.ct.cancelled().await;
    };

    let mut waited = Duration::ZERO;
    while tokio::time::timeout(PROGRESS_PERIOD, context.ct.cancelled()).await.is_err() {
        waited += PROGRESS_PERIOD;
        let progress = ProgressNotificationParam::new(token.clone(), waited.as_secs_f64());
        let _ = context.peer.notify_progress(progress).await;
    }
}

fn explain(error: &anyhow::Error) -> String {
    let mut lines = vec![format!("{error:#}")];
    if let Some(failure) = error.downcast_ref::<Failure>() {
        lines.extend_from_slice(&failure.details);
    }
    lines.join("\n")
}

fn bounded(text: String) -> String {
    if text.len() <= MAX_RESULT_BYTES {
        return text;
    }
    let kept = start_of(&text, MAX_RESULT_BYTES - 100);
    format!("{kept}\n[{} more bytes are left out. Ask for less.]", text.len() - kept.len())
}

/// At most `bytes` of it.
fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_result_is_cut_between_characters_and_says_so() {
        assert_eq!(bounded("a".repeat(MAX_RESULT_BYTES)).len(), MAX_RESULT_BYTES);
        for start in ["", "a", "aa"] {
            let result = bounded(start.to_owned() + &"€".repeat(MAX_RESULT_BYTES));
            assert!(result.len() <= MAX_RESULT_BYTES);
            assert!(result.contains("€\n[") && result.contains("more bytes are left out"));
        }
    }
}

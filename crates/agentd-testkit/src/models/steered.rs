//! A model whose every turn the test decides, while a real agent waits for it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use axum::Router;
use serde_json::Value;

use super::scripted::shell_call;
use super::server::model;
use super::turn::Turn;

const PATIENCE: Duration = Duration::from_secs(120);

/// A request, and where its turn goes.
type Call = (Value, Sender<Turn>);

pub struct SteeredModel {
    calls: Receiver<Call>,
    unanswered: Option<Call>,
}

impl SteeredModel {
    pub fn new() -> (Self, Router) {
        let (sender, calls) = channel();
        let routes = model(move |request| {
            if shell_call(request, "").is_none() {
                return Turn::say("A title");
            }
            let (turns, turn) = channel();
            let _ = sender.send((request.clone(), turns));
            turn.recv().unwrap_or_else(|_| Turn::say("The test is over."))
        });
        (Self { calls, unanswered: None }, routes)
    }

    /// Waits for the agent's next request.
    #[track_caller]
    pub fn request(&mut self) -> &Value {
        let next = || self.calls.recv_timeout(PATIENCE).expect("the agent calls the model");
        &self.unanswered.get_or_insert_with(next).0
    }

    /// The JSON of the conversation so far.
    #[track_caller]
    pub fn conversation(&mut self) -> String {
        self.messages().iter().map(Value::to_string).collect()
    }

    /// The JSON of what the last tool gave back.
    #[track_caller]
    pub fn result(&mut self) -> String {
        let mut messages = self.messages().iter().rev().map(Value::to_string);
        let is_result =
            |json: &String| json.contains("\"tool_result\"") || json.contains("_call_output\"");
        messages.find(is_result).expect("a tool has run")
    }

    #[track_caller]
    pub fn say(&mut self, text: &str) {
        self.answer(Turn::say(text));
    }

    #[track_caller]
    pub fn shell(&mut self, command: &str) -> &mut Self {
        let turn = shell_call(self.request(), command).unwrap();
        self.answer(turn)
    }

    /// Calls a tool of the MCP server `agentd`, as Claude Code or Codex names it.
    #[track_caller]
    pub fn mcp(&mut self, tool: &str, arguments: Value) -> &mut Self {
        let separator = if self.request()["input"].is_array() { "::" } else { "__" };
        self.answer(Turn::call(&format!("mcp__agentd{separator}{tool}"), arguments))
    }

    #[track_caller]
    fn answer(&mut self, turn: Turn) -> &mut Self {
        self.request();
        self.unanswered.take().unwrap().1.send(turn).unwrap();
        self
    }

    #[track_caller]
    fn messages(&mut self) -> &[Value] {
        let request = self.request();
        request["messages"].as_array().or(request["input"].as_array()).unwrap()
    }
}

//! What a model is sent.

use agentd_core::agent::Message;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub struct Prompt<'a> {
    pub instructions: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl ToolSpec {
    pub fn bytes(&self) -> usize {
        self.description.len() + self.schema.to_string().len()
    }
}

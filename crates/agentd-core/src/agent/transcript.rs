//! The lines of `runa/agent-transcript.jsonl`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::metering::Tokens;
use crate::names::SessionId;
use crate::units::Timestamp;

/// At the top of `runa/`, so that no link can stand on the way to it.
pub const TRANSCRIPT_FILE: &str = "agent-transcript.jsonl";
pub const TRANSCRIPT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub timestamp: Timestamp,
    /// The job of the subagent whose conversation this belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    #[serde(flatten)]
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    /// An agent or a subagent begins, or is resumed.
    Start {
        version: u32,
        session_id: SessionId,
        model: String,
        instructions: String,
    },
    User {
        from: Speaker,
        text: String,
    },
    Assistant(Reply),
    Result(ToolResult),
    /// This takes the place of all before it, but for the task and the operator's messages.
    Summary {
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Speaker {
    Task,
    Operator,
    Agentd,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Reply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
    pub usage: Option<Tokens>,
    /// What the provider wants back exactly as it sent it. Only the agent itself reads that
    /// from the transcript.
    #[serde(skip)]
    pub native: Vec<Value>,
    /// The same, for what OpenRouter sends beside the calls.
    #[serde(skip)]
    pub reasoning_details: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl Call {
    /// Providers refuse a history that holds anything but an object here.
    pub fn object(&self) -> Value {
        Value::Object(serde_json::from_str(&self.arguments).unwrap_or_default())
    }

    /// The same in any session that repeats the call. Servers reuse their ids, so this also takes
    /// the session in which the model replied, and the number of that reply.
    pub fn lasting_id(&self, session: SessionId, reply: u64) -> Uuid {
        let digest = Sha256::digest(format!("{session}/{reply}/{}", self.id));
        uuid::Builder::from_random_bytes(std::array::from_fn(|at| digest[at])).into_uuid()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

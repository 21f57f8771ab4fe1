//! A request for a run.

use agentd_core::names::{GitRef, InputName, SessionId};
use agentd_core::repo::RepoUrl;
use agentd_core::units::show_size;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MAX_INPUT_BYTES: u64 = 32 << 20;
pub const MAX_INPUTS: usize = 1000;
/// Room for the inputs in base64, and everything else.
pub const MAX_REQUEST_BYTES: usize = 48 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    /// A client that chooses the id can repeat a request whose answer it missed.
    pub session_id: Option<SessionId>,
    pub profile: String,
    pub repo: Option<RepoUrl>,
    #[serde(rename = "ref")]
    pub git_ref: Option<GitRef>,
    pub work_unit: Option<String>,
    pub request: Option<String>,
    pub timeout: Option<String>,
    #[serde(default)]
    pub inputs: Vec<Input>,
    pub title: Option<String>,
    /// The tasks that must be done first, each by the id of any of its sessions, or a prefix.
    #[serde(default)]
    pub after: Vec<String>,
    /// Someone is watching, so a run that cannot begin fails instead of waiting for an outage.
    #[serde(default)]
    pub attended: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeRequest {
    pub session_id: Option<SessionId>,
    pub request: Option<String>,
    pub timeout: Option<String>,
    /// As for a run.
    #[serde(default)]
    pub attended: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: InputName,
    #[serde(
        rename = "content_base64",
        serialize_with = "to_base64",
        deserialize_with = "from_base64"
    )]
    #[schemars(with = "String")]
    pub content: Vec<u8>,
}

fn to_base64<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

pub fn check_input_size(files: usize, bytes: u64) -> Result<(), String> {
    if files <= MAX_INPUTS && bytes <= MAX_INPUT_BYTES {
        return Ok(());
    }
    Err(format!(
        "the limit for inputs is {MAX_INPUTS} files and {} in all; give the profile a mount for \
         more",
        show_size(MAX_INPUT_BYTES)
    ))
}

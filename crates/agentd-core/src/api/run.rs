//! A request for a run, and the checks on it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Profile;
use crate::names::{GitRef, InputName, SessionId};
use crate::repo::RepoUrl;
use crate::secret::{MAX_VARIABLE_BYTES, check_variable_text};
use crate::summary::{SCHEMA_VERSION, Summary, Trigger};
use crate::units::{Timestamp, parse_timeout, show_size};

pub const MAX_INPUT_BYTES: u64 = 32 << 20;
pub const MAX_INPUTS: usize = 1000;
/// Room for the inputs in base64, and everything else.
pub const MAX_REQUEST_BYTES: usize = 48 << 20;
const MAX_WORK_UNIT_BYTES: usize = 1000;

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

impl RunRequest {
    /// The session that this request asks of `profile`, or what is wrong with the request.
    pub fn summary(
        &self,
        profile: &Profile,
        trigger: Trigger,
        session_id: SessionId,
        now: Timestamp,
    ) -> Result<Summary, String> {
        let name = &profile.name;
        let repo_url = self.repo.as_ref().or(profile.repo.as_ref()).ok_or_else(|| {
            format!(
                "profile {name} has no repo; give one (agentd run {name} REPO), or set repo in \
                 the config"
            )
        })?;
        for (what, text, limit) in [
            ("the request", &self.request, MAX_VARIABLE_BYTES),
            ("the work unit", &self.work_unit, MAX_WORK_UNIT_BYTES),
        ] {
            let text = text.as_deref().unwrap_or_default();
            check_variable_text(text, limit).map_err(|problem| format!("{what} {problem}"))?;
        }
        let is_given =
            |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
        let has_task = [&self.request, &self.work_unit, &profile.request].into_iter().any(is_given)
            || !self.inputs.is_empty()
            || profile.methodology_dir.is_some();
        if profile.agent.is_some() && !has_task {
            return Err(format!(
                "the agent of profile {name} has no task; give one with --request"
            ));
        }
        let timeout = self.timeout.as_deref().map_or(Ok(profile.timeout), parse_timeout)?;
        Ok(Summary {
            schema_version: SCHEMA_VERSION,
            session_id,
            profile: name.clone(),
            repo_url: repo_url.clone(),
            git_ref: self.git_ref.clone().or_else(|| profile.git_ref.clone()),
            work_unit: self.work_unit.clone(),
            request: self.request.clone().or_else(|| profile.request.clone()),
            inputs: self.input_names()?,
            trigger,
            parent: None,
            attempt: 1,
            retry_of: None,
            command: profile.command.clone(),
            agent: profile.agent.clone(),
            image: profile.base_image.clone(),
            credentials: profile.credential_names(),
            timeout_seconds: timeout.as_secs_f64(),
            limits: profile.limits,
            network: profile.network.clone(),
            budget: profile.budget,
            publish: profile.publish,
            queued_timestamp: now,
            start_timestamp: None,
            commit: None,
            branch: None,
            image_digest: None,
            methodology_digest: None,
            result: None,
            seal: None,
        })
    }

    fn input_names(&self) -> Result<Vec<InputName>, String> {
        check_input_size(
            self.inputs.len(),
            self.inputs.iter().map(|input| input.content.len() as u64).sum(),
        )?;
        let mut names: Vec<InputName> =
            self.inputs.iter().map(|input| input.name.clone()).collect();
        names.sort();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("two inputs are named {}; rename one", pair[0])),
            None => Ok(names),
        }
    }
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

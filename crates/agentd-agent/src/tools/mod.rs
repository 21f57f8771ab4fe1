//! What the model can do. A tool's doc comment is its description for the model.

mod catalogue;
mod confinement;
mod files;
mod jobs;
mod mcp;
pub mod operator;
mod output;
mod shell;

use std::rc::Rc;
use std::time::Duration;

use agentd_core::agent::{Call, Image, Settings, ToolResult};
use agentd_core::outcome::Outcome;
use anyhow::{Context, Result, anyhow, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::briefing::Role;
use crate::model::ToolSpec;
use crate::{End, Session, journal};
use catalogue::Catalogue;
use jobs::{Jobs, Kind};
pub use mcp::Servers;
use output::Outputs;
pub use output::excerpt;
use shell::Shell;

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
enum Tool {
    /// Read a text file, with line numbers. offset is the first line, from 1, and limit the number
    /// of lines.
    ReadFile { path: String, offset: Option<usize>, limit: Option<usize> },
    /// Look at a PNG, JPEG, GIF or WebP file.
    ReadImage { path: String },
    /// Create or replace a file, and any missing folders.
    WriteFile { path: String, content: String },
    /// Replace old_text, which must occur exactly once in the file, with new_text.
    EditFile { path: String, old_text: String, new_text: String },
    /// Run a command in a new shell, in the clone, with no input. After timeout_seconds (600 by
    /// default) it is killed with all that it started. With background it has no default timeout:
    /// you get a job's id at once, and are told when it ends.
    Bash { command: String, timeout_seconds: Option<u32>, background: Option<bool> },
    /// Read more of an output that was cut, or of a job's. offset and limit are in bytes.
    ReadOutput { id: String, offset: Option<u64>, limit: Option<usize> },
    /// List the background jobs.
    ListJobs {},
    /// Wait until a job ends, for at most timeout_seconds (600 by default).
    WaitJob { id: String, timeout_seconds: Option<u32> },
    /// End a job, with all that it started.
    CancelJob { id: String },
    /// Hand a task to a subagent, and get its report. It shares your files but sees nothing of this
    /// conversation, so tell it all that it needs. With background you get a job's id at once.
    Delegate { task: String, role: Option<String>, background: Option<bool> },
    /// Ask the operator, who may be away, and wait for at most timeout_seconds (3600 by default).
    /// Use it only for what you cannot find out or decide yourself.
    AskOperator { question: String, timeout_seconds: Option<u32> },
    /// End the session: success if the task is done, blocked if something outside your reach is in
    /// the way, nothing_ready if there is nothing to do, work_failed if you tried and failed.
    /// evidence is your answer to the operator: what you did, and what you saw.
    EndSession { outcome: Verdict, evidence: String },
    /// Get the descriptions and the schemas of further tools, by a name or by a few words. Use
    /// them through call_tool.
    FindTools { query: String },
    /// Call a tool that find_tools has described. arguments is a JSON object, as text.
    #[serde(rename = "call_tool")]
    CallFound {
        name: String,
        #[schemars(with = "String")]
        arguments: Value,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Verdict {
    Success,
    Blocked,
    NothingReady,
    WorkFailed,
}

impl Verdict {
    /// If `words` are the name of one, and no more.
    pub fn named_by(words: &str) -> Option<Self> {
        let name = words.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
        serde_json::from_value(name.into()).ok()
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Success => Self::Success,
            Verdict::Blocked => Self::Blocked,
            Verdict::NothingReady => Self::NothingReady,
            Verdict::WorkFailed => Self::WorkFailed,
        }
    }
}

enum Done {
    Text(String),
    Image(String, Image),
    End(End),
}

pub struct Toolbox {
    /// What the model is offered.
    pub specs: Vec<ToolSpec>,
    /// The MCP tools that it is not offered, and finds with `find_tools`.
    catalogue: Catalogue,
    pub jobs: Jobs,
    session: Rc<Session>,
    outputs: Outputs,
    shell: Option<Shell>,
}

impl Toolbox {
    pub fn new(session: Rc<Session>, settings: &Settings, is_main: bool) -> Result<Self> {
        let Settings { read_only, vision, context_window, .. } = *settings;
        let shell = Shell::find(read_only);
        let shell =
            shell.inspect_err(|error| journal::warn(&format!("no shell tool: {error:#}"))).ok();
        let mut specs = built_in();
        specs.retain(|spec| match spec.name.as_str() {
            "write_file" | "edit_file" => !read_only,
            "read_image" => vision,
            "bash" => shell.is_some(),
            "delegate" | "ask_operator" | "end_session" => is_main,
            name => !catalogue::OWN_TOOLS.contains(&name),
        });
        if let Some(delegate) = specs.iter_mut().find(|spec| spec.name == "delegate") {
            for (name, role) in &session.briefing.roles {
                let mark = if role.read_only { " (read-only)" } else { "" };
                delegate.description +=
                    &format!("\nRole {name}{mark}: {}", role.description.trim());
            }
        }

        let mut catalogue = Catalogue::default();
        if !read_only {
            catalogue.offer_or_keep(session.servers.specs(), &mut specs, context_window);
        }
        let outputs = Outputs::new(context_window)?;
        let mut toolbox = Self { specs, catalogue, jobs: Jobs::default(), session, outputs, shell };
        toolbox.offer_catalogue();
        Ok(toolbox)
    }

    /// Moves every MCP tool into the catalogue, and says whether any was on offer.
    pub fn shelve_mcp_tools(&mut self) -> bool {
        let servers = &self.session.servers;
        let shelved: Vec<_> = self.specs.extract_if(.., |spec| servers.has(&spec.name)).collect();
        let has_moved = !shelved.is_empty();
        self.catalogue.tools.extend(shelved);
        self.offer_catalogue();
        has_moved
    }

    fn offer_catalogue(&mut self) {
        if self.catalogue.tools.is_empty() {
            return;
        }
        self.specs.retain(|spec| !catalogue::OWN_TOOLS.contains(&spec.name.as_str()));
        for mut spec in built_in() {
            if spec.name == "find_tools" {
                spec.description += &format!(" They are: {}", self.catalogue.names());
            }
            if catalogue::OWN_TOOLS.contains(&spec.name.as_str()) {
                self.specs.push(spec);
            }
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.specs.iter().map(|spec| spec.name.as_str()).collect()
    }

    pub fn specs_bytes(&self) -> usize {
        self.specs.iter().map(ToolSpec::bytes).sum()
    }

    /// Whatever goes wrong is the model's to correct.
    pub async fn run(&mut self, call: &Call) -> (ToolResult, Option<End>) {
        let done = self.try_run(&call.name, &call.arguments).await;
        let is_error = done.is_err();
        let (text, image, end) = match done {
            Ok(Done::Text(text)) => (text, None, None),
            Ok(Done::Image(text, image)) => (text, Some(image), None),
            Ok(Done::End(end)) => ("The outcome is noted.".into(), None, Some(end)),
            Err(error) => (format!("Error: {error:#}"), None, None),
        };
        (ToolResult { call_id: call.id.clone(), text, is_error, image }, end)
    }

    async fn try_run(&mut self, name: &str, arguments: &str) -> Result<Done> {
        let mut known = self.specs.iter().chain(&self.catalogue.tools);
        let Some(spec) = known.find(|spec| spec.name == name) else {
            bail!("there is no tool {name:?}; yours are {}", self.names().join(", "));
        };
        let wrong = |error| {
            anyhow!("the arguments are not valid: {error}. Their schema is {}", spec.schema)
        };
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        let arguments = serde_json::from_str(arguments).map_err(wrong)?;
        let sees = self.specs.iter().any(|spec| spec.name == "read_image");
        if self.session.servers.has(name) {
            let (text, image) = self.session.servers.call(name, arguments, &self.outputs).await?;
            return Ok(match image.filter(|_| sees) {
                Some(image) => Done::Image(text, image),
                None => Done::Text(text),
            });
        }
        let tool = serde_json::from_value(json!({ "name": name, "arguments": arguments }))
            .map_err(wrong)?;
        self.perform(tool).await
    }

    async fn perform(&mut self, tool: Tool) -> Result<Done> {
        let seconds =
            |given: Option<u32>, usual| Duration::from_secs(given.unwrap_or(usual).into());
        Ok(Done::Text(match tool {
            Tool::ReadFile { path, offset, limit } => {
                files::read(path.as_ref(), offset, limit, self.outputs.shown_bytes).context(path)?
            }
            Tool::ReadImage { path } => {
                return Ok(Done::Image(path.clone(), files::image(path.as_ref()).context(path)?));
            }
            Tool::WriteFile { path, content } => {
                files::write(path.as_ref(), &content).context(path)?
            }
            Tool::EditFile { path, old_text, new_text } => {
                files::edit(path.as_ref(), &old_text, &new_text).context(path)?
            }
            Tool::Bash { command, timeout_seconds, background } => {
                let (output, background) = (self.outputs.open()?, background.unwrap_or(false));
                let timeout = seconds(timeout_seconds, if background { u32::MAX } else { 600 });
                let shell = self.shell.as_ref().context("there is no shell")?;
                let work = shell.start(&command, timeout, output.clone())?;
                self.jobs.run(Kind::Command, &command, output, background, work).await?
            }
            Tool::ReadOutput { id, offset, limit } => self.outputs.read(&id, offset, limit)?,
            Tool::ListJobs {} => self.jobs.list(),
            Tool::WaitJob { id, timeout_seconds } => {
                self.jobs.wait(&id, seconds(timeout_seconds, 600)).await?
            }
            Tool::CancelJob { id } => self.jobs.cancel(&id).await?,
            Tool::Delegate { task, role, background } => {
                self.delegate(task, role, background.unwrap_or(false)).await?
            }
            Tool::AskOperator { question, timeout_seconds } => {
                operator::ask(question, seconds(timeout_seconds, 3600)).await?
            }
            Tool::EndSession { evidence, .. } if evidence.trim().is_empty() => {
                bail!("the evidence is empty; say what you saw")
            }
            Tool::EndSession { outcome, evidence } => {
                return Ok(Done::End(End::new(outcome.into(), evidence)));
            }
            Tool::FindTools { query } => self.catalogue.find(&query, self.outputs.shown_bytes),
            Tool::CallFound { name, arguments } => {
                anyhow::ensure!(self.session.servers.has(&name), "find_tools has no {name:?}");
                // Models give the object itself too.
                let text = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
                return Box::pin(self.try_run(&name, &text)).await;
            }
        }))
    }

    async fn delegate(
        &mut self,
        task: String,
        role: Option<String>,
        background: bool,
    ) -> Result<String> {
        anyhow::ensure!(!task.trim().is_empty(), "the task is empty");
        let (roles, plain) = (&self.session.briefing.roles, Role::default());
        let role = match role.filter(|name| !name.is_empty()) {
            Some(name) => roles.get(&name).with_context(|| {
                format!("there is no role {name:?}; leave it out, or use one of {:?}", roles.keys())
            })?,
            None => &plain,
        };
        let (output, own_task) = (self.outputs.open()?, task.clone());
        let subagent = Agent::new(Rc::clone(&self.session), Some(output.id()), role).await?;
        let report = output.clone();
        let work = async move {
            let End { outcome, text, .. } = Box::pin(subagent.work(own_task)).await;
            report.push(text.as_bytes());
            if outcome == Outcome::Success { "done".into() } else { "failed".into() }
        };
        self.jobs.run(Kind::Subagent, &task, output, background, work).await
    }
}

fn built_in() -> Vec<ToolSpec> {
    let schema = schemars::schema_for!(Tool).to_value();
    let spec = |tool: &Value| {
        let mut schema = tool["properties"]["arguments"].clone();
        let mut fields = schema["properties"].as_object().cloned().unwrap_or_default();
        // Not every provider knows lists of types, or formats.
        for field in fields.values_mut().filter(|field| field["type"].is_array()) {
            *field = json!({ "type": field["type"][0] });
        }
        schema["properties"] = fields.into();
        let text = |value: &Value| value.as_str().unwrap_or_default().replace('\n', " ");
        ToolSpec {
            name: text(&tool["properties"]["name"]["const"]),
            description: text(&tool["description"]),
            schema,
        }
    };
    schema["oneOf"].as_array().into_iter().flatten().map(spec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_are_plain_and_keep_the_order_of_their_fields() {
        let specs = built_in();
        assert!(specs.iter().all(|spec| !spec.name.is_empty() && !spec.description.is_empty()));
        assert!(specs.iter().all(|spec| !spec.schema.to_string().contains("$ref")));
        assert_eq!(
            specs[0].schema["properties"].to_string(),
            r#"{"path":{"type":"string"},"offset":{"type":"integer"},"limit":{"type":"integer"}}"#
        );
        assert_eq!(specs[0].schema["required"], json!(["path"]));
    }
}

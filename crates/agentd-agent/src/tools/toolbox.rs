//! Which tools one agent has, and what a call of each does.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use agentd_core::agent::{Call, Image, Settings, ToolResult};
use agentd_core::outcome::Outcome;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::catalogue::{self, Catalogue};
use super::definitions::{END_SESSION, Tool, built_in};
use super::jobs::{Jobs, Kind};
use super::mcp::McpServers;
use super::output::Outputs;
use super::shell::Shell;
use super::{files, operator};
use crate::briefing::Role;
use crate::console;
use crate::end::End;
use crate::model::ToolSpec;

/// A subagent's work, which begins when it is polled.
pub type Subagent = Pin<Box<dyn Future<Output = End>>>;

/// Where `delegate` gets its subagents.
pub trait Subagents {
    async fn create(&self, job: String, role: Option<&str>, task: String) -> Result<Subagent>;
}

/// What the model gave to `end_session`.
pub struct Statement {
    pub outcome: Outcome,
    pub evidence: String,
}

impl Statement {
    pub fn is_success(&self) -> bool {
        self.outcome == Outcome::Success
    }
}

enum Done {
    Text(String),
    Image(String, Image),
    EndSession(Statement),
}

pub struct Toolbox {
    pub jobs: Jobs,
    /// What the model is offered.
    specs: Vec<ToolSpec>,
    /// The MCP tools that it is not offered, and finds with `find_tools`.
    catalogue: Catalogue,
    servers: Rc<McpServers>,
    outputs: Outputs,
    shell: Option<Shell>,
    has_vision: bool,
}

impl Toolbox {
    pub fn new(
        settings: &Settings,
        servers: Rc<McpServers>,
        roles: &BTreeMap<String, Role>,
        is_main: bool,
    ) -> Result<Self> {
        let Settings { read_only, vision, context_window, .. } = *settings;
        let shell = match Shell::find(read_only) {
            Ok(shell) => Some(shell),
            Err(error) => {
                console::warn(&format!("no shell tool: {error:#}"));
                None
            }
        };

        let mut specs = built_in();
        specs.retain(|spec| match spec.name.as_str() {
            "write_file" | "edit_file" => !read_only,
            "read_image" => vision,
            "bash" => shell.is_some(),
            "delegate" | "ask_operator" | END_SESSION => is_main,
            name => !catalogue::OWN_TOOLS.contains(&name),
        });

        if let Some(delegate) = specs.iter_mut().find(|spec| spec.name == "delegate") {
            for (name, role) in roles {
                let mark = if role.read_only { " (read-only)" } else { "" };
                delegate.description +=
                    &format!("\nRole {name}{mark}: {}", role.description.trim());
            }
        }

        let mut catalogue = Catalogue::default();
        if !read_only {
            catalogue.offer_or_keep(servers.specs(), &mut specs, context_window);
        }

        let outputs = Outputs::new(context_window)?;
        let mut toolbox = Self {
            specs,
            catalogue,
            jobs: Jobs::default(),
            servers,
            outputs,
            shell,
            has_vision: vision,
        };
        toolbox.offer_catalogue();
        Ok(toolbox)
    }

    /// Moves every MCP tool into the catalogue, and says whether any was on offer.
    pub fn hide_mcp_tools(&mut self) -> bool {
        let servers = &self.servers;
        let hidden: Vec<_> = self.specs.extract_if(.., |spec| servers.has(&spec.name)).collect();

        let has_moved = !hidden.is_empty();
        self.catalogue.tools.extend(hidden);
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

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub fn names(&self) -> Vec<&str> {
        self.specs.iter().map(|spec| spec.name.as_str()).collect()
    }

    pub fn specs_bytes(&self) -> usize {
        self.specs.iter().map(ToolSpec::bytes).sum()
    }

    /// Whatever goes wrong is the model's to correct.
    pub async fn run(
        &mut self,
        call: &Call,
        subagents: &impl Subagents,
    ) -> (ToolResult, Option<Statement>) {
        let mut result = ToolResult { call_id: call.id.clone(), ..ToolResult::default() };
        let mut statement = None;

        match self.try_run(&call.name, &call.arguments, subagents).await {
            Ok(Done::Text(text)) => result.text = text,
            Ok(Done::Image(text, image)) => {
                result.text = text;
                result.image = Some(image);
            }
            Ok(Done::EndSession(stated)) => {
                result.text = "The outcome is noted.".into();
                statement = Some(stated);
            }
            Err(error) => {
                result.text = format!("Error: {error:#}");
                result.is_error = true;
            }
        }
        (result, statement)
    }

    async fn try_run(
        &mut self,
        name: &str,
        arguments: &str,
        subagents: &impl Subagents,
    ) -> Result<Done> {
        let mut known = self.specs.iter().chain(&self.catalogue.tools);
        let Some(spec) = known.find(|spec| spec.name == name) else {
            bail!("there is no tool {name:?}; yours are {}", self.names().join(", "));
        };

        let invalid = |error| {
            anyhow!("the arguments are not valid: {error}. Their schema is {}", spec.schema)
        };
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        let arguments = serde_json::from_str(arguments).map_err(invalid)?;

        if self.servers.has(name) {
            let (text, image) = self.servers.call(name, arguments, &self.outputs).await?;
            return match image {
                Some(image) if self.has_vision => Ok(Done::Image(text, image)),
                _ => Ok(Done::Text(text)),
            };
        }

        let call = json!({ "name": name, "arguments": arguments });
        let tool = serde_json::from_value(call).map_err(invalid)?;
        self.run_built_in(tool, subagents).await
    }

    async fn run_built_in(&mut self, tool: Tool, subagents: &impl Subagents) -> Result<Done> {
        let text = match tool {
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
                self.bash(&command, timeout_seconds, background.unwrap_or(false)).await?
            }
            Tool::ReadOutput { id, offset, limit } => self.outputs.read(&id, offset, limit)?,
            Tool::ListJobs {} => self.jobs.list(),
            Tool::WaitJob { id, timeout_seconds } => {
                self.jobs.wait(&id, seconds(timeout_seconds, 600)).await?
            }
            Tool::CancelJob { id } => self.jobs.cancel(&id).await?,
            Tool::Delegate { task, role, background } => {
                self.delegate(task, role, background.unwrap_or(false), subagents).await?
            }
            Tool::AskOperator { question, timeout_seconds } => {
                operator::ask(question, seconds(timeout_seconds, 3600)).await?
            }
            Tool::EndSession { outcome, evidence } => {
                ensure!(!evidence.trim().is_empty(), "the evidence is empty; say what you saw");
                return Ok(Done::EndSession(Statement { outcome: outcome.into(), evidence }));
            }
            Tool::FindTools { query } => self.catalogue.find(&query, self.outputs.shown_bytes),
            Tool::CallFound { name, arguments } => {
                ensure!(self.servers.has(&name), "find_tools has no {name:?}");
                let arguments = match arguments {
                    Value::String(text) => text,
                    // Models give the object itself too.
                    object => object.to_string(),
                };
                return Box::pin(self.try_run(&name, &arguments, subagents)).await;
            }
        };
        Ok(Done::Text(text))
    }

    async fn bash(
        &mut self,
        command: &str,
        timeout_seconds: Option<u32>,
        background: bool,
    ) -> Result<String> {
        let output = self.outputs.open()?;
        let shell = self.shell.as_ref().context("there is no shell")?;
        let default_seconds = if background { u32::MAX } else { 600 };

        let work =
            shell.start(command, seconds(timeout_seconds, default_seconds), output.clone())?;
        self.jobs.run(Kind::Command, command, output, background, work).await
    }

    async fn delegate(
        &mut self,
        task: String,
        role: Option<String>,
        background: bool,
        subagents: &impl Subagents,
    ) -> Result<String> {
        ensure!(!task.trim().is_empty(), "the task is empty");
        let role = role.as_deref().filter(|name| !name.is_empty());

        let output = self.outputs.open()?;
        let subagent = subagents.create(output.id(), role, task.clone()).await?;

        let report = output.clone();
        let work = async move {
            let End { outcome, text, .. } = subagent.await;
            report.push(text.as_bytes());
            if outcome == Outcome::Success { "done".into() } else { "failed".into() }
        };
        self.jobs.run(Kind::Subagent, &task, output, background, work).await
    }
}

fn seconds(given: Option<u32>, default: u32) -> Duration {
    Duration::from_secs(given.unwrap_or(default).into())
}

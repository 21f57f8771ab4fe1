//! Which tools one agent has, and what a call of each does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use agentd_core::agent::{Call, Image, Settings, ToolResult};
use agentd_core::outcome::Outcome;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use uuid::Uuid;

use super::catalogue::{self, Catalogue};
use super::children::Children;
use super::definitions::{
    ASK_OPERATOR, CHILD_TOOLS, DELEGATE, END_SESSION, SLEEP, START_TASK, Tool, built_in,
};
use super::jobs::{DONE, Jobs, Kind};
use super::mcp::McpServers;
use super::output::{Output, Outputs};
use super::parking::{Parked, Parking};
use super::shell::Shell;
use super::{files, operator};
use crate::briefing::Role;
use crate::console;
use crate::end::End;
use crate::model::ToolSpec;
use crate::worktree::{self, Worktree};

const SHARED_FILES: &str = " It shares your files.";
const OWN_FILES: &str = " Unless it is read-only, it works on its own copy of your files, without \
    those that git ignores. With its report, its changes are merged into yours, uncommitted.";

pub struct Subagent {
    /// It begins when it is polled.
    pub work: Pin<Box<dyn Future<Output = End>>>,
    pub worktree: Option<Worktree>,
}

/// Where `delegate` gets its subagents.
pub trait Subagents {
    async fn create(&self, job: String, role: Option<&str>, task: String) -> Result<Subagent>;
}

/// What the model gave to `end_session`.
pub struct Statement {
    pub outcome: Outcome,
    pub evidence: String,
    pub title: Option<String>,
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
    pub children: Children,
    /// What the model is offered.
    specs: Vec<ToolSpec>,
    /// The MCP tools that it is not offered, and finds with `find_tools`.
    catalogue: Catalogue,
    servers: Rc<McpServers>,
    outputs: Outputs,
    shell: Option<Shell>,
    has_vision: bool,
    parking: Parking,
    /// Where commands run, and relative paths begin.
    folder: PathBuf,
}

impl Toolbox {
    pub fn new(
        settings: &Settings,
        servers: Rc<McpServers>,
        roles: &BTreeMap<String, Role>,
        is_main: bool,
        folder: &Path,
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
            DELEGATE | ASK_OPERATOR | SLEEP | END_SESSION => is_main,
            name if CHILD_TOOLS.contains(&name) => is_main && !settings.spawn.is_empty(),
            name => !catalogue::OWN_TOOLS.contains(&name),
        });

        for spec in &mut specs {
            spec.description += &particulars(&spec.name, settings, roles);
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
            children: Children::default(),
            parking: Parking::new(settings),
            folder: folder.into(),
        };
        toolbox.offer_catalogue();
        Ok(toolbox)
    }

    /// Offers what an earlier session did, though roles and MCP servers may have changed since.
    pub fn offer_again(&mut self, specs: Vec<ToolSpec>) {
        let is_offered = |tool: &ToolSpec| specs.iter().any(|spec| spec.name == tool.name);
        self.catalogue.tools = self.servers.specs().filter(|tool| !is_offered(tool)).collect();
        self.specs = specs;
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

    /// Whatever goes wrong is the model's to correct. `id` is the call's lasting one.
    pub async fn run(
        &mut self,
        call: &Call,
        id: Uuid,
        subagents: &impl Subagents,
    ) -> Result<(ToolResult, Option<Statement>), Parked> {
        let mut result = ToolResult { call_id: call.id.clone(), ..ToolResult::default() };
        let mut statement = None;

        match self.try_run(&call.name, &call.arguments, id, subagents).await {
            Ok(Done::Text(text)) => result.text = text,
            Ok(Done::Image(text, image)) => {
                result.text = text;
                result.image = Some(image);
            }
            Ok(Done::EndSession(stated)) => {
                result.text = "The outcome is noted.".into();
                statement = Some(stated);
            }
            Err(error) if error.is::<Parked>() => return Err(Parked),
            Err(error) => {
                result.text = format!("Error: {error:#}");
                result.is_error = true;
            }
        }
        Ok((result, statement))
    }

    async fn try_run(
        &mut self,
        name: &str,
        arguments: &str,
        id: Uuid,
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

        ensure!(!name.contains("__"), "this tool's MCP server no longer offers it");

        let call = json!({ "name": name, "arguments": arguments });
        let tool = serde_json::from_value(call).map_err(invalid)?;
        self.run_built_in(tool, id, subagents).await
    }

    async fn run_built_in(
        &mut self,
        tool: Tool,
        call_id: Uuid,
        subagents: &impl Subagents,
    ) -> Result<Done> {
        let text = match tool {
            Tool::ReadFile { path, offset, limit } => {
                files::read(&self.folder.join(&path), offset, limit, self.outputs.shown_bytes)
                    .context(path)?
            }
            Tool::ReadImage { path } => {
                return Ok(Done::Image(
                    path.clone(),
                    files::image(&self.folder.join(&path)).context(path)?,
                ));
            }
            Tool::WriteFile { path, content } => {
                files::write(&self.folder.join(&path), &content).context(path)?
            }
            Tool::EditFile { path, old_text, new_text } => {
                files::edit(&self.folder.join(&path), &old_text, &new_text).context(path)?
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
                let timeout = timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()));
                operator::ask(question, timeout, self.parking, &mut self.jobs).await?
            }
            Tool::Sleep { seconds } => {
                self.parking.sleep(Duration::from_secs(seconds.into()), &mut self.jobs).await?
            }
            Tool::StartTask { profile, request, title } => {
                self.children.start(call_id, profile, request, title).await?
            }
            Tool::WaitTasks { ids } => {
                self.children.wait(ids.unwrap_or_default(), self.parking, &mut self.jobs).await?
            }
            Tool::MessageTask { id, text } => self.children.say(call_id, id, text).await?,
            Tool::StopTask { id } => self.children.stop(id).await?,
            Tool::EndSession { outcome, evidence, title } => {
                ensure!(!evidence.trim().is_empty(), "the evidence is empty; say what you saw");
                return Ok(Done::EndSession(Statement {
                    outcome: outcome.into(),
                    evidence,
                    title,
                }));
            }
            Tool::FindTools { query } => self.catalogue.find(&query, self.outputs.shown_bytes),
            Tool::CallFound { name, arguments } => {
                ensure!(self.servers.has(&name), "find_tools has no {name:?}");
                let arguments = match arguments {
                    Value::String(text) => text,
                    // Models give the object itself too.
                    object => object.to_string(),
                };
                return Box::pin(self.try_run(&name, &arguments, call_id, subagents)).await;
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
        let output = self.open_output(background)?;
        let shell = self.shell.as_ref().context("there is no shell")?;
        let default_seconds = if background { u32::MAX } else { 600 };

        let limit = seconds(timeout_seconds, default_seconds);
        let work = shell.start(command, &self.folder, limit, output.clone())?;
        Ok(self.jobs.run(Kind::Command, command, output, background, work).await)
    }

    /// For a new job, if there is room for one.
    fn open_output(&self, background: bool) -> Result<Output> {
        if background {
            self.jobs.check_room()?;
        }
        self.outputs.open()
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

        let output = self.open_output(background)?;
        let Subagent { work, worktree } = subagents.create(output.id(), role, task.clone()).await?;

        let report = output.clone();
        let work = async move {
            let End { outcome, text, .. } = work.await;
            report.push(text.as_bytes());
            if outcome == Outcome::Success { DONE.into() } else { "failed".into() }
        };
        Ok(self.jobs.run(Kind::Subagent(worktree), &task, output, background, work).await)
    }
}

/// What this session adds to the description of `tool`.
fn particulars(tool: &str, settings: &Settings, roles: &BTreeMap<String, Role>) -> String {
    match tool {
        DELEGATE => {
            let has_worktrees = !settings.read_only && worktree::is_possible();
            let mut text = if has_worktrees { OWN_FILES } else { SHARED_FILES }.to_owned();
            for (name, role) in roles {
                let mark = if role.read_only { " (read-only)" } else { "" };
                text += &format!("\nRole {name}{mark}: {}", role.description.trim());
            }
            text
        }
        START_TASK => {
            let profiles: Vec<&str> = settings.spawn.iter().map(|name| name.as_str()).collect();
            format!(" The profiles are: {}.", profiles.join(", "))
        }
        _ => String::new(),
    }
}

fn seconds(given: Option<u32>, default: u32) -> Duration {
    Duration::from_secs(given.unwrap_or(default).into())
}

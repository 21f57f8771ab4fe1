//! How the main agent's conversation begins, or goes on from an earlier session's.
//!
//! This comes before anything slow, so that a stop cannot lose the answer that woke the task.

use agentd_core::agent::{Message, Settings, Speaker, ToolResult};
use agentd_core::names::SessionId;
use agentd_core::task::{Cause, Wake};
use agentd_core::text::short_digest;
use anyhow::Result;
use serde_json::json;

use super::wake::{self, OpenCall};
use crate::briefing::Briefing;
use crate::conversation::{Conversation, Memo, Memory, Progress, Setup};
use crate::tools::{DELEGATE, END_SESSION, leaves_traces};
use crate::worktree;

pub const NOT_RUN: &str = "This call was not run, because the session ended before it.";
const RESUMED: &str = "The session has been resumed in a new container. The clone has your saved \
    work, which lacks ignored files, huge ones and nested clones. Jobs, their output and all else \
    are gone. Go on.";
const NEW_CONTAINER: &str = "The session was paused, and has gone on in a new container. The \
    clone has your work, but may lack files that git ignores. Processes, stored outputs and what \
    you put outside the clone before the pause are gone.";
const GO_ON: &str =
    "The session was cut short. Go on, and if you were done, give your whole answer again.";

pub struct Opening {
    pub conversation: Conversation,
    /// That of the last session, if this one's requests go on exactly from its.
    pub setup: Option<Setup>,
    /// For the model after its next calls. Any sooner, it would change the first request.
    pub late_note: Option<&'static str>,
}

impl Opening {
    pub async fn record(
        mut conversation: Conversation,
        id: SessionId,
        settings: &Settings,
        briefing: &Briefing,
        task: &str,
        wake: Option<&Wake>,
    ) -> Result<Self> {
        let memory = conversation.memory();
        let is_first = memory.history.last_task().is_none();
        let has_same_task = memory.history.last_task() == Some(task);
        let is_woken = wake.is_some() && has_same_task;

        let fresh = briefing.for_main_agent(settings.read_only);
        // The operator may have mended the instructions for a retry.
        let is_mended =
            wake.is_some_and(|wake| wake.cause == Cause::Retry) && fresh != memory.instructions;
        let setup = memory.setup.as_ref().filter(|setup| setup.basis == basis(settings));
        let setup = if is_woken && !is_mended { setup.cloned() } else { None };
        let instructions = if setup.is_some() { memory.instructions.clone() } else { fresh };

        if setup.is_none() && !is_first {
            conversation.remember(Memo::SignaturesDropped {})?;
        }
        conversation.start(id, &settings.model, instructions)?;
        let open_call = settle_calls(&mut conversation, wake)?;

        let mut messages = Vec::new();
        if !is_first && !is_woken {
            messages.push((Speaker::Agentd, RESUMED.into()));
        }
        // Conflicts that a task begins with are a part of it.
        let conflict = wake.filter(|wake| wake.cause == Cause::Conflict && !has_same_task);
        messages.extend(conflict.map(|conflict| (Speaker::Task, conflict.text.clone())));
        if !has_same_task {
            messages.push((Speaker::Task, task.into()));
        }
        if conflict.is_none() {
            messages.extend(wake.and_then(|wake| wake::message(wake, open_call.as_ref())));
        }
        for (from, text) in &messages {
            conversation.tell_in_turn(*from, text)?;
        }

        let remarks = remarks(conversation.memory()).await;
        for text in &remarks {
            conversation.tell_in_turn(Speaker::Agentd, text)?;
        }

        let has_failed_call = matches!(open_call, Some(OpenCall::Fails(_)));
        let is_seamless = messages.is_empty() && remarks.is_empty() && !has_failed_call;
        if !is_seamless {
            // A resume may have forked a new task, which has no children.
            let known = &conversation.memory().progress.children;
            let children = if wake.is_some() { known.clone() } else { Default::default() };
            conversation.remember(Memo::Progress(Progress { children, ..Progress::default() }))?;
        }

        let has_traces = conversation.memory().called.iter().any(|tool| leaves_traces(tool));
        let mut late_note = (is_woken && has_traces).then_some(NEW_CONTAINER);
        if !is_seamless && let Some(note) = late_note.take() {
            conversation.tell_in_turn(Speaker::Agentd, note)?;
        }
        Ok(Self { conversation, setup, late_note })
    }
}

/// Names what decides the tools, and who can read a signature.
pub fn basis(settings: &Settings) -> String {
    let Settings { base_url, api, model, read_only, vision, mcp, spawn, .. } = settings;
    let version = env!("CARGO_PKG_VERSION");
    let parts = json!([version, base_url, api, model, read_only, vision, mcp, spawn]);
    short_digest(parts.to_string().as_bytes())
}

/// Gives a result to each open call that is not to be run. Says what became of the first.
fn settle_calls(conversation: &mut Conversation, wake: Option<&Wake>) -> Result<Option<OpenCall>> {
    let calls = conversation.history().unanswered();
    let Some((first, later)) = calls.split_first() else { return Ok(None) };

    let open_call = wake::open_call(first, wake);
    match &open_call {
        OpenCall::Repeats => {}
        OpenCall::Returns(text) => conversation.add(Message::Result(ToolResult {
            call_id: first.id.clone(),
            text: text.clone(),
            ..ToolResult::default()
        }))?,
        OpenCall::Fails(why) => {
            conversation.fail_call(first, why)?;
            later.iter().try_for_each(|call| conversation.fail_call(call, NOT_RUN))?;
        }
    }
    Ok(Some(open_call))
}

/// What the last session's end has cut short, besides a call.
async fn remarks(memory: &Memory) -> Vec<String> {
    let mut remarks = Vec::new();
    if !memory.progress.jobs.is_empty() {
        let jobs = memory.progress.jobs.join(", ");
        remarks.push(format!("These jobs were lost with the last container: {jobs}."));
    }
    if memory.called.contains(DELEGATE) {
        remarks.extend(worktree::gather_interrupted().await);
    }
    if has_last_word(memory) {
        remarks.push(GO_ON.into());
    }
    remarks
}

/// Whether the model has ended its turn, and would have nothing to reply to.
fn has_last_word(memory: &Memory) -> bool {
    let Some(reply) = memory.history.last_reply() else { return false };
    let is_followed = matches!(memory.history.messages.last(), Some(Message::User { .. }));
    let only_ends = reply.calls.iter().all(|call| call.name == END_SESSION);
    only_ends && !is_followed && memory.queued.is_empty()
}

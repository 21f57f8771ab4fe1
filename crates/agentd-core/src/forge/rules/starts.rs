//! A listed sender's labelling starts the task, once, with the text that the sender saw.

use super::decision::{Decision, all_words};
use crate::forge::action::{Action, Start};
use crate::forge::briefing;
use crate::forge::facts::{Facts, IssueFacts};
use crate::forge::model::{Comment, Issue};
use crate::forge::pull_request::PullState;
use crate::forge::settings::Senders;
use crate::forge::thread::NotStarted;
use crate::task::Cause;
use crate::text::{short_digest, shorten};

const TITLE_CHARACTERS: usize = 200;

pub fn note_issue(decision: &mut Decision, facts: &Facts) {
    let Some(IssueFacts { issue, label, .. }) = &facts.issue else { return };
    let senders = &decision.context.settings.senders;
    let is_task_open = decision.is_task_open();
    let known = &mut decision.thread.issue;

    let open = issue.as_ref().filter(|issue| issue.is_open);
    let labelled = open.and_then(|issue| Some((issue, issue.labelling.as_ref()?)));
    let wanted = labelled.filter(|(_, labelling)| senders.include(&labelling.by));
    known.is_wanted = wanted.is_some();
    known.is_deleted = issue.is_none();
    if wanted.is_none() || is_task_open {
        known.not_started = None;
    }
    let Some((issue, labelling)) = wanted else { return };

    if known.labelling.as_ref() != Some(&labelling.id) {
        known.labelling = Some(labelling.id.clone());
        known.label = Some(label.clone());
        known.vouched_text = None;
        known.not_started = (!is_task_open).then_some(NotStarted::Intake);
    } else if decision.thread.task.is_none() && known.not_started.is_none() {
        // It was closed and reopened before anything began.
        known.not_started = Some(NotStarted::Intake);
    }

    if known.not_started != Some(NotStarted::StrangersEdit)
        && !may_hold_strangers_edit(issue, senders)
    {
        known.vouched_text = Some(digest(issue));
    }
}

/// Says whether it has started the task.
pub fn start(decision: &mut Decision, facts: &Facts) -> bool {
    let Some(IssueFacts { issue: Some(issue), blockers, .. }) = &facts.issue else { return false };
    if decision.thread.issue.not_started.is_none() {
        return false;
    }

    let cause = if !is_vouched_for(decision, issue) {
        Some(NotStarted::StrangersEdit)
    } else if !blockers.is_empty() {
        Some(NotStarted::Blockers(blockers.clone()))
    } else {
        (!decision.context.may_start).then_some(NotStarted::Intake)
    };
    decision.thread.issue.not_started = cause;
    if decision.thread.issue.not_started.is_some() {
        return false;
    }

    let text = briefing::of_issue(issue, &hear_all(decision, facts));
    if decision.standing.is_some() {
        let text = briefing::joined(["The issue has been labelled again.".into(), text]);
        decision.act(Action::WakeForSender(decision.wake(Cause::Review, text)));
    } else {
        begin_task(decision, &issue.title, text);
    }
    true
}

/// For a sender's word to a task whose records are gone.
pub fn start_anew(decision: &mut Decision, facts: &Facts) {
    let comments = hear_all(decision, facts);
    let issue = facts.issue.as_ref().and_then(|facts| facts.issue.as_ref());

    match issue.filter(|issue| is_vouched_for(decision, issue)) {
        Some(issue) => begin_task(decision, &issue.title, briefing::of_issue(issue, &comments)),
        None => begin_task(decision, "Follow up on comments", briefing::of_comments(&comments)),
    }
}

fn begin_task(decision: &mut Decision, title: &str, request: String) {
    let pull = decision.thread.pull.take().filter(|it| it.request.state != PullState::Merged);
    let start = Start {
        task: decision.context.id,
        title: shorten(title.trim(), TITLE_CHARACTERS).replace(char::is_control, " "),
        request,
        pull: pull.as_ref().map(|pull| (pull.request.clone(), pull.branch.clone())),
    };

    decision.thread.pull = pull;
    decision.thread.task = Some(start.task);
    decision.act(Action::Start(start));
}

fn hear_all<'f>(decision: &mut Decision, facts: &'f Facts) -> Vec<&'f Comment> {
    let mut words = all_words(facts);
    words.retain(|word| decision.counts(word.comment));
    decision.hear(words)
}

fn is_vouched_for(decision: &Decision, issue: &Issue) -> bool {
    decision.thread.issue.vouched_text == Some(digest(issue))
}

/// Where the forge names no editor, it was the author or someone who may write to the repository.
fn may_hold_strangers_edit(issue: &Issue, senders: &Senders) -> bool {
    issue.edits.iter().any(|edit| !senders.include(edit.by.as_ref().unwrap_or(&issue.author)))
}

fn digest(issue: &Issue) -> String {
    short_digest(format!("{:?}", (&issue.title, &issue.text)).as_bytes())
}

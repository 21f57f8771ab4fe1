//! Does what is due for a thread. Doing any of it a second time changes nothing.

use agentd_core::forge::{Action, Key, Marker, Start, Subject, Thread};
use agentd_core::notice::Occasion;
use agentd_core::summary::Trigger;
use agentd_core::talk::Say;
use agentd_protocol::api::RunRequest;
use anyhow::{Context, Result};

use super::site::{ForgeParts, Site};
use crate::refusal::Refusal;
use crate::store::ledger::Entry;
use crate::tasks::{History, own_uid};

/// Says whether it is done. If not, it will be once the task has changed.
pub async fn perform(site: Site<'_>, thread: &mut Thread, action: Action) -> Result<bool> {
    let ForgeParts { follow_ups, closer, notifier, intake, .. } = site.parts;
    let task = thread.task.context("the thread has no task");

    match action {
        Action::Start(start) => begin(site, thread.key, start).await?,
        Action::WakeForSender(wake) => follow_ups.for_sender(task?, wake).await?,
        Action::WakeForTrouble(wake) => follow_ups.for_trouble(task?, wake).await?,
        Action::Answer { id, text } => {
            let say = Say { text, message_id: Some(id), ..Say::default() };
            follow_ups.mailbox.say(task?, say, own_uid()).await?;
        }
        Action::Close { ending, pull_request } => {
            return Ok(closer.close(task?, &ending, pull_request.as_ref()).await?);
        }
        Action::Comment { subject, marker, text } => {
            if find(site, subject, marker).await?.is_none() {
                site.forge().add_comment(subject, &marker.put_on(&text)).await?;
            }
        }
        Action::Status { issue, text } => put_status(site, thread, issue, &text).await?,
        Action::Notice(text) => {
            let history = History::read(&intake.ledger, task?).await?;
            let session = history.current().summary.session_id;
            notifier.announce(session, Occasion::Stalled, text).await?;
        }
    }
    Ok(true)
}

async fn begin(site: Site<'_>, key: Key, start: Start) -> Result<(), Refusal> {
    let intake = &site.parts.intake;
    let request = RunRequest {
        session_id: Some(start.task),
        profile: site.profile.name.to_string(),
        work_unit: key.issue().map(|number| number.to_string()),
        title: Some(start.title).filter(|title| !title.trim().is_empty()),
        request: Some(start.request),
        ..RunRequest::default()
    };
    let mut summary = intake.summarize(&request, Trigger::Forge)?;
    match key {
        Key::Issue(number) => summary.task.issue = Some(number),
        Key::Task(first) => summary.task.takes_over = Some(first),
    }
    if let Some((pull_request, branch)) = start.pull {
        summary.task.pull_request = Some(pull_request);
        summary.task.pull_branch = Some(branch);
    }

    let turn = intake.turn().await;
    if intake.ledger.get(start.task).await?.is_none() {
        intake.enter_one(turn, Entry::queued(summary).into(), Vec::new()).await?;
    }
    Ok(())
}

async fn put_status(site: Site<'_>, thread: &mut Thread, issue: u64, text: &str) -> Result<()> {
    let (forge, subject, marker) = (site.forge(), Subject::Issue(issue), thread.status_marker());
    let text = marker.put_on(text);
    if let Some(id) = &thread.issue.status_id
        && forge.edit_comment(subject, id, &text).await?
    {
        return Ok(());
    }

    // It may have been posted by a request whose answer was lost.
    thread.issue.status_id = Some(match find(site, subject, marker).await? {
        Some(id) if forge.edit_comment(subject, &id, &text).await? => id,
        _ => forge.add_comment(subject, &text).await?,
    });
    Ok(())
}

async fn find(site: Site<'_>, subject: Subject, marker: Marker) -> Result<Option<String>> {
    let comments = site.forge().comments(subject).await?;
    Ok(comments.into_iter().find(|comment| marker.is_on(comment)).map(|comment| comment.id))
}

//! Reads how a task stands. What the forge will be told of it comes back masked.

use agentd_core::forge::{Progress, PullState, Report, Standing, Thread};
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::publish::{Publication, Status};
use agentd_core::sequel::{Hold, allowance_of};
use agentd_core::summary::{Masking, SessionResult};
use agentd_core::task::{TaskId, TaskState, Wait, WaitKind};
use anyhow::Result;
use uuid::Uuid;

use super::site::Site;
use crate::publish::account_of;
use crate::store::ledger::{Entry, TaskIndex};
use crate::tasks::{History, own_uid};

/// `None` once its records are gone.
pub async fn read(site: Site<'_>, task: TaskId, thread: &Thread) -> Result<Option<Standing>> {
    let ledger = &site.parts.intake.ledger;
    let Some(mut history) = History::read_all(ledger, &[task]).await?.pop() else {
        return Ok(None);
    };
    if let Some(session) = lost_push(&history, thread) {
        site.parts.publisher.push_again(session, own_uid()).await?;
        history = History::read(ledger, task).await?;
    }
    let latest = &history.latest().summary;

    let mut reports = Vec::new();
    let results = results_of_follow_ups(site, &history);
    if !results.is_empty() {
        let tree = TaskIndex(ledger).tree(latest.root()).await?;
        for (Entry { summary, .. }, result) in results {
            let account =
                account_of(summary, &tree, &site.parts.intake.records, &site.client.masker);
            reports.push(Report { account: account?, result });
        }
    }

    Ok(Some(Standing {
        task,
        latest_session: latest.session_id,
        progress: progress(site, &history),
        branch: latest.task.pull_branch.clone().unwrap_or_default(),
        pull_request: history.pull_request().cloned(),
        followups: allowance_of(latest).followups,
        reports,
    }))
}

/// A rebuilt ledger does not know how a push stood. Unless its commit is the branch's head, the
/// push is planned anew, with any approval that it needs.
fn lost_push(history: &History, thread: &Thread) -> Option<SessionId> {
    let last = history.current();
    if last.publication.is_some() || last.wait() != Some(&Wait::Review) {
        return None;
    }
    let commit = Publication::of(&last.summary)?.commit;
    let head = thread.pull.as_ref().and_then(|pull| pull.head.as_ref());
    (head != Some(&commit)).then_some(last.summary.session_id)
}

fn progress(site: Site, history: &History) -> Progress {
    let latest = history.latest();
    if let Some(result) = history.result().filter(|_| history.has_ended()) {
        return ended(site, result);
    }
    if latest.wait() == Some(&Wait::Review) {
        return of_publication(site, history);
    }
    if let Some((id, question)) = question(site, latest) {
        return Progress::Asks { id, question: said(site, history.result(), &question) };
    }

    // A provider's or a remote's own words are for the operator alone.
    let Some(waits_for) = site.parts.presenter.waits_for(latest) else { return Progress::Working };
    match waits_for.kind {
        WaitKind::Time => Progress::Sleeps(format!("waiting until {}", waits_for.text)),
        WaitKind::Quota => Progress::Waits("waiting for a model or a quota".into()),
        WaitKind::Remote => Progress::Waits("waiting for the repository".into()),
        _ => Progress::Working,
    }
}

fn question(site: Site, latest: &Entry) -> Option<(Uuid, String)> {
    if let Some((id, question)) = latest.hold.as_ref().and_then(Hold::question) {
        return Some((id, question.to_owned()));
    }
    let live = site.parts.presenter.live.get(latest.summary.session_id)?;
    live.status().talk?.questions().into_iter().next()
}

fn ended(site: Site, result: &SessionResult) -> Progress {
    match TaskState::after(result.ending.outcome) {
        TaskState::Done => {
            let words = result.proposal.iter().flat_map(|it| it.title.iter().chain([&it.summary]));
            Progress::Done(said(site, Some(result), &Vec::from_iter(words.cloned()).join("\n\n")))
        }
        TaskState::Cancelled => {
            Progress::Stopped { reason: reason(site, result), at: result.end_timestamp }
        }
        _ => Progress::Failed(reason(site, result)),
    }
}

fn of_publication(site: Site, history: &History) -> Progress {
    let unpublished = |reason: &str| Progress::Unpublished(site.client.masker.text(reason));
    match history.current().publication.as_ref().map(|publication| &publication.status) {
        Some(Status::Published) => Progress::InReview,
        None if history.pull_request().is_some() => Progress::InReview,
        None | Some(Status::Failed { .. }) => unpublished("its work could not be published"),
        Some(Status::Pushing) => Progress::Working,
        Some(Status::Waiting { .. }) => unpublished("the push needs an approval"),
        Some(Status::Withheld { reason }) => unpublished(&withheld(history.current(), reason)),
        Some(Status::Overtaken) => Progress::Overtaken,
        Some(Status::Denied) => Progress::Denied,
    }
}

/// Each session that began with a pull request and that nothing is pending for, with a sentence.
fn results_of_follow_ups<'h>(site: Site, history: &'h History) -> Vec<(&'h Entry, String)> {
    let mut results = Vec::new();
    let mut head = None;
    for entry in history.sessions().iter().filter(|entry| entry.summary.seal.is_some()) {
        let known = entry.summary.task.pull_request.as_ref();
        if known.is_some_and(|known| known.state != PullState::Merged)
            && entry.summary.task.pull_branch == history.latest().summary.task.pull_branch
            && let Some(result) = result_of(site, entry, head)
        {
            results.push((entry, result));
        }
        if let Some(Publication { status: Status::Published, commit, .. }) = &entry.publication {
            head = Some(commit);
        }
    }
    results
}

fn result_of(site: Site, entry: &Entry, head: Option<&String>) -> Option<String> {
    let result = entry.summary.result.as_ref()?;
    let unchanged = "No commit was added.".to_owned();

    match (&entry.publication, result.ending.outcome) {
        (Some(Publication { status, commit, .. }), _) => match status {
            Status::Published if head == Some(commit) => Some(unchanged),
            Status::Published => Some(format!("The branch is at {commit} now.")),
            Status::Withheld { reason } => Some(format!(
                "The follow-up has ended, but {}. A comment here has it go on.",
                site.client.masker.text(&withheld(entry, reason))
            )),
            _ => None,
        },
        (None, Outcome::NothingReady) => Some(unchanged),
        (None, Outcome::Cancelled) => None,
        (None, outcome)
            if outcome.is_failure() && (entry.next.is_none() || !result.may_go_on()) =>
        {
            Some(failed(site, result))
        }
        (None, _) => None,
    }
}

fn withheld(entry: &Entry, reason: &str) -> String {
    let sentence = format!("its work is not pushed, because {reason}");
    match &entry.summary.task.conflicts[..] {
        [] => sentence,
        paths => format!("{sentence} (it began with conflicts in {})", paths.join(", ")),
    }
}

fn failed(site: Site, result: &SessionResult) -> String {
    format!("The follow-up has failed: {}. A comment here has it try again.", reason(site, result))
}

/// That of a fault on this machine may name its paths, which are nothing for the public.
fn reason(site: Site, result: &SessionResult) -> String {
    match &result.ending {
        Ending { outcome: Outcome::InfrastructureFailure | Outcome::Interrupted, .. } => {
            "the session could not run to its end, and agentd show says why".into()
        }
        Ending { reason: Some(reason), .. } => said(site, Some(result), reason),
        Ending { outcome, exit_code: Some(code), .. } => format!("{outcome}, with status {code}"),
        Ending { outcome, .. } => outcome.to_string(),
    }
}

fn said(site: Site, result: Option<&SessionResult>, text: &str) -> String {
    if result.is_some_and(|result| result.masking == Masking::Incomplete) {
        return "(agentd show has this text, which may contain a credential)".into();
    }
    site.client.masker.text(text)
}

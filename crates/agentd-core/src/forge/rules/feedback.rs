//! What wakes a task: a sender's word, a failed check or a conflict, all that there is at once.

use super::decision::{Decision, Word, all_words};
use super::starts;
use crate::forge::action::Action;
use crate::forge::facts::{Facts, HeadFacts};
use crate::forge::marker::Marker;
use crate::forge::model::{CheckState, Verdict};
use crate::forge::pull_request::PullState;
use crate::forge::standing::Progress;
use crate::forge::thread::ThreadPull;
use crate::forge::{briefing, wording};
use crate::talk::MAX_TEXT_BYTES;
use crate::task::{Cause, Wake};

pub fn note_pull(decision: &mut Decision, facts: &Facts) {
    let (Some(found), Some(known)) = (&facts.pull, &mut decision.thread.pull) else { return };
    known.request.state = found.pull.as_ref().map_or(PullState::Closed, |pull| pull.state);
    known.base = found.pull.as_ref().map(|pull| pull.base.clone());

    let Some(head) = &found.head else { return };
    known.has_pending_checks = head.checks.iter().any(|check| check.state == CheckState::Pending);
    if known.head.as_ref() != Some(&head.commit) {
        known.head = Some(head.commit.clone());
        known.handled_checks.clear();
        known.tested_base = None;
    }
    if head.tested_base.is_some() && head.conflicts.is_empty() {
        known.tested_base.clone_from(&head.tested_base);
    }
}

/// Says whether it has woken the task.
pub fn wake(decision: &mut Decision, facts: &Facts) -> bool {
    let (void, words) =
        decision.unheard(facts).into_iter().partition(|word| is_void(decision, facts, word));
    decision.hear(void);
    let has_news = words.iter().any(says_something);

    match decision.progress() {
        None if has_news && decision.thread.task.is_some() => starts::start_anew(decision, facts),
        Some(Progress::Asks { id, .. }) => return answer(decision, facts, &id.to_string(), words),
        Some(progress) if has_news && progress.listens() => {
            let said = briefing::of_comments(&decision.hear(words));
            let failed = failed_checks(decision, facts);
            let unpublished = briefing::of_unpublished(progress);
            let text = briefing::joined([said].into_iter().chain(failed).chain(unpublished));
            decision.act(Action::WakeForSender(decision.wake(Cause::Review, text)));
        }
        Some(_) => return follow_up(decision, facts),
        None => return false,
    }
    true
}

/// Whether it must not start an ended task again, now or later.
fn is_void(decision: &Decision, facts: &Facts, word: &Word) -> bool {
    let Decision { thread, .. } = decision;
    if decision.is_task_open() {
        return false;
    }

    let is_withdrawn = thread.key.issue().is_some() && !thread.issue.is_wanted;
    if is_withdrawn || thread.issue.not_started.is_some() || decision.is_merged() {
        return true;
    }
    // What goes with the closing of a pull request is no request for more.
    if decision.pull_state() == Some(PullState::Closed) {
        let closed_at = facts.pull.as_ref().and_then(|facts| facts.pull.as_ref()?.closed_at);
        if word.is_on_pull || Some(word.comment.at) <= closed_at {
            return true;
        }
    }
    match decision.progress() {
        // A forge counts whole seconds.
        Some(Progress::Stopped { at, .. }) if !thread.was_closed_by_forge => {
            word.comment.at.utc().timestamp() < at.utc().timestamp()
        }
        _ => false,
    }
}

/// A bare approval asks for nothing.
fn says_something(word: &Word) -> bool {
    !word.comment.text.trim().is_empty() || word.comment.verdict == Some(Verdict::ChangesRequested)
}

/// What was written before the question is no answer to it, but comes along with one.
fn answer(decision: &mut Decision, facts: &Facts, question: &str, words: Vec<Word>) -> bool {
    let marker = Marker::new(decision.thread.secret, question);
    let mut later = all_words(facts).into_iter().skip_while(|word| !marker.is_on(word.comment));
    if !later.any(|word| decision.is_unheard(&word) && says_something(&word)) {
        return false;
    }

    let text = briefing::within(briefing::of_answer(&decision.hear(words)), MAX_TEXT_BYTES * 3 / 4);
    decision.act(Action::Answer { id: decision.context.id, text });
    true
}

fn follow_up(decision: &mut Decision, facts: &Facts) -> bool {
    let Some(standing) = decision.standing else { return false };
    let Some(wake) = trouble(decision, facts) else { return false };

    let limit = decision.context.settings.max_followups;
    if standing.followups >= limit {
        let topic = format!("limit {}", standing.latest_session);
        if decision.comment_once(&topic, || wording::limit(limit)) {
            decision.act(Action::Notice(wording::limit(limit)));
        }
        return false;
    }

    decision.act(Action::WakeForTrouble(wake));
    true
}

/// What is wrong with the pull request, if any of it is new. It is not new after this.
fn trouble(decision: &mut Decision, facts: &Facts) -> Option<Wake> {
    if decision.progress() == Some(&Progress::Overtaken) {
        return Some(decision.wake(Cause::Conflict, briefing::OVERTAKEN.into()));
    }
    let (found, known) = in_review(decision, facts)?;

    let mut conflict = None;
    if !found.conflicts.is_empty() && known.tested_base != found.tested_base {
        known.tested_base.clone_from(&found.tested_base);
        conflict = Some(briefing::of_conflicts(known.base.as_deref()?, &found.conflicts));
    }
    let cause = match conflict {
        Some(_) => Cause::Conflict,
        None if found.checks.iter().any(|check| known.is_new_failure(&found.commit, check)) => {
            Cause::Check
        }
        None => return None,
    };
    let text = briefing::joined(conflict.into_iter().chain(failed_checks(decision, facts)));
    Some(decision.wake(cause, text))
}

/// All that have failed on the head. None of them is new after this.
fn failed_checks(decision: &mut Decision, facts: &Facts) -> Option<String> {
    let (found, known) = in_review(decision, facts)?;

    let mut failed = Vec::new();
    for check in found.checks.iter().filter(|check| check.state == CheckState::Failed) {
        known.handled_checks.insert(check.id.clone());
        failed.push((check, found.log_ends.get(&check.id).map(String::as_str)));
    }
    if failed.is_empty() { None } else { Some(briefing::of_checks(&found.commit, &failed)) }
}

/// At any other time the head is not the task's latest work.
fn in_review<'d, 'f>(
    decision: &'d mut Decision,
    facts: &'f Facts,
) -> Option<(&'f HeadFacts, &'d mut ThreadPull)> {
    if !decision.is_in_review() {
        return None;
    }
    facts.pull.as_ref()?.head.as_ref().zip(decision.thread.pull.as_mut())
}

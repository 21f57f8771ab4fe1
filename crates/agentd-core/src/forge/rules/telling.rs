//! What the forge is told: each question and each follow-up once, and one status that is kept true.

use super::decision::Decision;
use crate::forge::action::Action;
use crate::forge::standing::Progress;
use crate::forge::wording;
use crate::text::short_digest;

pub fn post_comments(decision: &mut Decision) {
    let Some(standing) = decision.standing else { return };

    if decision.thread.open_pull().is_some() {
        for report in &standing.reports {
            let topic = format!("report {}", report.account.session_id);
            decision.comment_once(&topic, || wording::report(report));
        }
    }
    if let Progress::Asks { id, question } = &standing.progress {
        decision.comment_once(&id.to_string(), || wording::question(question));
    }
}

pub fn update_status(decision: &mut Decision) {
    let Some(issue) = decision.thread.live_issue() else { return };
    let known = &mut decision.thread.issue;

    let text = match (&known.not_started, decision.standing) {
        (Some(cause), _) => wording::status_before_start(cause),
        (None, Some(standing)) => wording::status(standing, known.is_wanted),
        (None, None) if decision.thread.task.is_none() && known.status_id.is_some() => {
            wording::STATUS_WITHOUT_TASK.into()
        }
        (None, None) => return,
    };
    let digest = short_digest(text.as_bytes());
    if known.status_text != digest {
        known.status_text = digest;
        decision.act(Action::Status { issue, text });
    }
}

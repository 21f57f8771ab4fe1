//! What agentd writes on a forge. Whatever may be a session's words is made inert here.

use super::account::Account;
use super::pull_request::PullState;
use super::standing::{Progress, Report, Standing};
use super::thread::NotStarted;
use super::untrusted::{inert_markdown, inert_message};
use crate::metering::Usage;
use crate::text::{count, shorten};

/// Every forge takes 255 for a title and 65,536 for a text. These leave room for what is added.
const TITLE_CHARACTERS: usize = 150;
const TEXT_CHARACTERS: usize = 30_000;
const REASON_CHARACTERS: usize = 1000;

pub fn pull_title(account: &Account, task_title: &str) -> String {
    let title = account.title.as_deref().unwrap_or(task_title);
    inert_message(&shorten(&one_line(title), TITLE_CHARACTERS))
}

/// The closing line comes first, where nothing in the summary can swallow it.
pub fn pull_description(account: &Account, issue: Option<u64>) -> String {
    let closing = issue.map(|number| format!("Closes #{number}")).unwrap_or_default();
    paragraphs([closing, prose(&account.summary), "---".into(), evidence(account)])
}

pub fn report(Report { account, result }: &Report) -> String {
    let title = account.title.as_deref().map(prose).unwrap_or_default();
    paragraphs([title, prose(&account.summary), "---".into(), sentence(result), evidence(account)])
}

pub fn question(question: &str) -> String {
    let remedy = "A reply here answers it.";
    paragraphs(["**The agent asks:**".into(), prose(question), remedy.into()])
}

pub fn limit(max_followups: u32) -> String {
    format!(
        "agentd has stopped following up by itself, after {} in a row that nobody asked for \
         (max_followups). A comment or a review has it go on.",
        count(max_followups as usize, "follow-up")
    )
}

pub fn status_before_start(cause: &NotStarted) -> String {
    let text = match cause {
        NotStarted::Blockers(issues) => {
            format!("waits for what blocks this issue: {}.", sentence(&issues.join(", ")))
        }
        NotStarted::Intake => {
            "will start on this later. It is paused, or its queue is full.".into()
        }
        NotStarted::StrangersEdit => {
            "has not started, because the issue may have been edited since \
            it was labelled, by someone who is not a listed sender. Read it again, then remove the \
            label and add it anew."
                .into()
        }
    };
    format!("**agentd** {text}")
}

pub const STATUS_WITHOUT_TASK: &str = "**agentd** is not working on this.";

/// `is_wanted` if the issue is open and labelled.
pub fn status(Standing { task, progress, pull_request, .. }: &Standing, is_wanted: bool) -> String {
    let again = if is_wanted {
        "A comment here, or adding the label anew, starts it again."
    } else {
        "Adding the label anew, while the issue is open, starts it again."
    };
    let is_merged = pull_request.as_ref().is_some_and(|pull| pull.state == PullState::Merged);

    let text = match progress {
        Progress::Working | Progress::Overtaken => "is working on this.".into(),
        Progress::Asks { .. } => "waits for an answer to the agent's question.".into(),
        Progress::Sleeps(what) | Progress::Waits(what) => format!("is {}.", sentence(what)),
        Progress::InReview => "waits for a review.".into(),
        Progress::Unpublished(reason) => format!("waits for its operator: {}.", sentence(reason)),
        Progress::Denied => "was denied the push of its latest work.".into(),
        Progress::Done(_) if is_merged => "is done: the pull request has been merged.".into(),
        Progress::Done(summary) => format!("has ended without changes.\n\n{}", prose(summary)),
        Progress::Failed(reason) => format!("has failed: {}.\n\n{again}", sentence(reason)),
        Progress::Stopped { reason, .. } => {
            format!("has stopped: {}.\n\n{again}", sentence(reason))
        }
    };

    let link = pull_request.as_ref().map(|pull| format!("Pull request: {}", pull.url));
    paragraphs([format!("**agentd** {text}"), link.unwrap_or_default(), format!("Task `{task}`")])
}

fn evidence(Account { session_id, verified_by, usage, seal_digest, .. }: &Account) -> String {
    let verified = match verified_by {
        Some(command) => format!("`{}` passed", sentence(&command.join(" ").replace('`', "'"))),
        None => "no `verify` command has passed on this".into(),
    };
    format!(
        "- **Verified:** {verified}\n- **Cost so far:** {}\n\
         - **Record:** session `{session_id}`, sealed as `{seal_digest}`",
        cost(usage)
    )
}

fn cost(usage: &Usage) -> String {
    let used =
        format!("{} tokens in {}", usage.tokens.total(), count(usage.calls as usize, "call"));
    match usage.usd {
        _ if usage.calls == 0 => "no metered model calls".into(),
        Some(usd) if usd < 0.01 => format!("${usd:.4}, for {used}"),
        Some(usd) => format!("${usd:.2}, for {used}"),
        None => format!("{used}, not all of which have a price"),
    }
}

fn prose(text: &str) -> String {
    inert_markdown(&shorten(text.trim(), TEXT_CHARACTERS))
}

fn sentence(text: &str) -> String {
    inert_markdown(&shorten(&one_line(text), REASON_CHARACTERS))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn paragraphs<const N: usize>(parts: [String; N]) -> String {
    let parts = parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty());
    let text = parts.collect::<Vec<_>>().join("\n\n");
    text.trim_start_matches("---\n\n").to_owned()
}

#[cfg(test)]
mod tests {
    use chrono::NaiveDate;

    use super::*;
    use crate::metering::Tokens;

    #[test]
    fn a_description_has_the_closing_line_the_summary_and_the_evidence() {
        let mut usage = Usage::default();
        usage.add(Tokens { input_tokens: 1200, ..Tokens::default() }, Some(0.256), NaiveDate::MIN);
        let account = Account {
            title: Some(" Oil\nthe gate ".into()),
            summary: "It is quiet now.\n```\n".into(),
            verified_by: Some(vec!["sh".into(), "-c".into(), "echo `date`\ntrue".into()]),
            usage,
            seal_digest: "abc".into(),
            ..Account::default()
        };

        assert_eq!(pull_title(&account, "The task"), "Oil the gate");
        assert_eq!(
            pull_description(&account, Some(7)),
            "Closes #7\n\nIt is quiet now.\n```\n```\n\n---\n\n\
             - **Verified:** `sh -c echo 'date' true` passed\n\
             - **Cost so far:** $0.26, for 1200 tokens in 1 call\n\
             - **Record:** session `00000000-0000-0000-0000-000000000000`, sealed as `abc`"
        );
    }

    #[test]
    fn without_words_of_the_sessions_there_is_the_tasks_title_and_no_empty_part() {
        let account = Account::default();
        assert_eq!(pull_title(&account, "The task"), "The task");
        assert!(pull_description(&account, None).starts_with("- **Verified:** no `verify`"));
    }

    #[test]
    fn the_longest_words_still_fit_a_forge_once_they_are_inert() {
        let title = Some(" @a".repeat(1000));
        let account = Account { title, summary: "<a".repeat(100_000), ..Account::default() };
        let report = report(&Report { account: account.clone(), result: "<a".repeat(100_000) });

        assert!(pull_title(&account, "").chars().count() <= 255 - "Draft: ".len());
        assert!(report.chars().count() <= 65_536);
    }
}

//! What the agent is told of an issue and of a pull request.

use super::model::{Check, Comment, Issue, Place, Verdict};
use super::standing::Progress;
use crate::secret::MAX_VARIABLE_BYTES;
use crate::text::shorten;

/// Together they stay well within a model's context.
const LOG_END_BYTES: usize = 8 << 10;
const MOST_CHECKS: usize = 8;
const MOST_PATHS: usize = 50;

pub fn of_issue(issue: &Issue, comments: &[&Comment]) -> String {
    let Issue { number, title, url, text, .. } = issue;
    let heading = format!("Issue #{number}: {title}\n{url}\n\n{}", text.trim());
    joined([heading.trim_end().to_owned()].into_iter().chain(comments.iter().copied().map(quote)))
}

pub fn of_comments(comments: &[&Comment]) -> String {
    joined(comments.iter().copied().map(quote))
}

/// The words alone, as `agentd ask` prints them.
pub fn of_answer(comments: &[&Comment]) -> String {
    match comments {
        [only] if only.place.is_none() && only.verdict.is_none() => {
            joined([only.text.trim().into()])
        }
        _ => of_comments(comments),
    }
}

/// Each check comes with the end of its log, if that could be read.
pub fn of_checks(head: &str, failed: &[(&Check, Option<&str>)]) -> String {
    let mut parts = Vec::new();
    for (Check { name, description, url, .. }, log) in failed.iter().take(MOST_CHECKS) {
        let mut part = format!("The check \"{}\" has failed on {head:.12}.", shorten(name, 200));
        for line in [description.trim(), url.as_deref().unwrap_or_default()] {
            if !line.is_empty() {
                part += &format!("\n{}", shorten(line, 2000));
            }
        }
        if let Some(log) = log.map(str::trim_end) {
            let start = log.ceil_char_boundary(log.len().saturating_sub(LOG_END_BYTES));
            part += &format!("\nIts log ends with:\n{}", &log[start..]);
        }
        parts.push(part);
    }

    if failed.len() > MOST_CHECKS {
        parts.push(format!("{} more have failed.", failed.len() - MOST_CHECKS));
    }
    joined(parts)
}

pub fn of_conflicts(base: &str, paths: &[String]) -> String {
    let named = paths[..paths.len().min(MOST_PATHS)].join(", ");
    let more = if paths.len() > MOST_PATHS { " and more" } else { "" };
    format!("The pull request conflicts with its base, {base}, in {named}{more}.")
}

/// The session that made the work had ended before this was known.
pub fn of_unpublished(progress: &Progress) -> Option<String> {
    let Progress::Unpublished(reason) = progress else { return None };
    Some(format!("agentd adds, about the last session: {reason}."))
}

pub const OVERTAKEN: &str = "The work could not be pushed, because the pull request's branch has \
                             commits that it lacks. Those are merged into it now.";

fn quote(Comment { author, text, verdict, place, .. }: &Comment) -> String {
    let heading = match (place, verdict) {
        (Some(Place { path, line: Some(line) }), _) => format!("{author} writes on {path}:{line}"),
        (Some(Place { path, .. }), _) => format!("{author} writes on {path}"),
        (None, Some(Verdict::Approved)) => format!("{author} approves"),
        (None, Some(Verdict::ChangesRequested)) => format!("{author} requests changes"),
        (None, None) => format!("{author} writes"),
    };
    match text.trim() {
        "" => format!("{heading}."),
        text => format!("{heading}:\n{text}"),
    }
}

/// Text that fits into a variable, with room for what masking adds.
pub fn joined(parts: impl IntoIterator<Item = String>) -> String {
    let text = Vec::from_iter(parts).join("\n\n").replace("\r\n", "\n").replace('\0', "\u{fffd}");
    within(text, MAX_VARIABLE_BYTES - 4000)
}

/// The beginning says what the work is, and the end has the latest word.
pub fn within(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    let head = text.floor_char_boundary(bytes * 2 / 3 - 100);
    let tail = text.ceil_char_boundary(text.len() - bytes / 3);
    let left_out = tail - head;
    format!("{}\n\n[{left_out} bytes are left out here.]\n\n{}", &text[..head], &text[tail..])
}

//! What people do on a forge, and what they see there.

use agentd_core::forge::{CheckState, PullState, Subject, Verdict};

/// The account of agentd's token. It may push.
pub const BOT: &str = "bot";
/// Owns the repository.
pub const MAINTAINER: &str = "maintainer";
/// May do all that the bot may, so that only `senders` stands in their way.
pub const STRANGER: &str = "stranger";
/// May only read.
pub const READER: &str = "reader";

/// The labels that the repository has.
pub const LABELS: [&str; 2] = ["agent", "bug"];

#[derive(Clone, Debug, PartialEq)]
pub struct SeenPull {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub description: String,
    pub branch: String,
    pub base: String,
    pub state: PullState,
    pub is_draft: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeenComment {
    pub id: u64,
    pub author: String,
    pub text: String,
}

#[derive(Clone, Copy, Default)]
pub struct Review<'a> {
    pub verdict: Option<Verdict>,
    pub text: &'a str,
    /// Each is a path, a line's number and a text.
    pub lines: &'a [(&'a str, u64, &'a str)],
}

/// One private repository, whose `main` has a `README`. `by` is one of the logins above.
pub trait Site: Send + Sync {
    /// Such as `maintainer/site`.
    fn path(&self) -> &'static str;
    fn token_of(&self, login: &str) -> String;

    /// Returns its number.
    fn open_issue(&self, by: &str, title: &str, text: &str) -> u64;
    fn edit_title(&self, by: &str, issue: u64, title: &str);
    fn edit_text(&self, by: &str, issue: u64, text: &str);
    fn label(&self, by: &str, issue: u64, label: &str);
    fn unlabel(&self, by: &str, issue: u64, label: &str);
    fn block(&self, issue: u64, blocker: u64);
    fn delete_issue(&self, issue: u64);

    fn close(&self, by: &str, subject: Subject);
    fn reopen(&self, by: &str, subject: Subject);
    fn comment(&self, by: &str, subject: Subject, text: &str);
    fn delete_comment(&self, subject: Subject, id: u64);

    /// Opens one to `main`, and returns its number.
    fn open_pull(&self, by: &str, branch: &str, title: &str) -> u64;
    fn review(&self, by: &str, pull: u64, review: Review);
    /// Begins a review with one comment on a line, and does not submit it.
    fn draft_review(&self, by: &str, pull: u64, path: &str, text: &str);
    /// It is no longer a draft after this.
    fn mark_ready(&self, pull: u64);
    fn merge(&self, pull: u64);

    /// Reports a new run of a check. `output` is its job's log, or on Gitea its description.
    fn set_check(&self, commit: &str, name: &str, state: CheckState, output: &str);
    /// Reports as an outside service does, with no job behind it.
    fn set_status(&self, commit: &str, name: &str, state: CheckState, description: &str);

    fn is_open(&self, issue: u64) -> bool;
    /// Open or not, oldest first.
    fn pulls(&self) -> Vec<SeenPull>;
    /// The plain ones that accounts have written, oldest first.
    fn comments(&self, subject: Subject) -> Vec<SeenComment>;

    /// Returns once the forge's clock, which counts whole seconds, shows a later time.
    fn next_second(&self);

    /// Where a client has departed from the forge's description, or the server itself has.
    fn mismatches(&self) -> Vec<String> {
        Vec::new()
    }
}

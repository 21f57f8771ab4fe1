//! What agentd asks of a forge, about one repository.

use agentd_core::forge::{Changes, Check, Comment, Issue, Pull, Subject};
use agentd_core::units::Timestamp;
use async_trait::async_trait;

use crate::error::Result;

pub struct Repository {
    /// `None` while it is empty.
    pub default_branch: Option<String>,
    pub has_issues: bool,
    /// What the token may not do and has to, each as a sentence with its remedy.
    pub missing_rights: Vec<String>,
}

pub struct NewPull<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub description: &'a str,
    pub is_draft: bool,
}

/// Every list is whole, however many pages it has. Nothing here merges, forces or retries.
#[async_trait]
pub trait Forge: Send + Sync {
    /// It changes nothing, even to find out what the token may do.
    async fn repository(&self) -> Result<Repository>;

    /// A label of the repository's owner or group counts too. Case does not matter, here and below.
    async fn has_label(&self, label: &str) -> Result<bool>;

    /// Where to begin: the open issues with `label`, if there is one, and a cursor.
    async fn labelled(&self, label: Option<&str>) -> Result<Changes>;

    /// The issues and pull requests, open or not, on which anything has happened since `cursor`, but
    /// for checks. One may come several times. With none, the cursor stays as it is.
    async fn changes(&self, cursor: Timestamp) -> Result<Changes>;

    /// `None` if it has been deleted or moved.
    async fn issue(&self, number: u64, label: &str) -> Result<Option<Issue>>;

    /// The open issues that block this one, each as the forge would write it, such as `#7`.
    async fn blockers(&self, issue: u64) -> Result<Vec<String>>;

    /// Oldest first. A pull request's include its reviews, each whole or not at all. Drafts and the
    /// forge's own notes are left out.
    async fn comments(&self, subject: Subject) -> Result<Vec<Comment>>;

    /// Returns its [`Comment::id`].
    async fn add_comment(&self, subject: Subject, text: &str) -> Result<String>;

    /// Says whether the comment is still there.
    async fn edit_comment(&self, subject: Subject, id: &str, text: &str) -> Result<bool>;

    /// `None` if it has been deleted.
    async fn pull(&self, number: u64) -> Result<Option<Pull>>;

    /// The pull request from this repository's own `branch`: the open one, or else the newest.
    /// `base` is where it was opened to, and may have been changed since.
    async fn find_pull(&self, branch: &str, base: &str) -> Result<Option<Pull>>;

    /// If the branch has an open one already, that is returned.
    async fn open_pull(&self, pull: &NewPull<'_>) -> Result<Pull>;

    async fn reopen_pull(&self, number: u64) -> Result<Pull>;

    /// The commit that the branch is at, if there is such a branch.
    async fn head_of(&self, branch: &str) -> Result<Option<String>>;

    async fn checks(&self, commit: &str) -> Result<Vec<Check>>;

    /// The last 64 KiB of a job's log, if the forge still has it and lets the token read it.
    async fn log_end(&self, job: u64) -> Result<Option<String>>;
}

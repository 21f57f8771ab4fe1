//! The trait, for GitHub and its Enterprise Server.

use agentd_core::forge::{Changes, Check, Comment, Issue, Pull, Subject};
use agentd_core::secret::Secret;
use agentd_core::units::Timestamp;
use async_trait::async_trait;

use super::{checks, issues, pulls, repository, reviews};
use crate::common;
use crate::error::Result;
use crate::forge::{Forge, NewPull, Repository};
use crate::http::{Client, log_end};
use crate::pulls::open_once;

pub struct GitHub {
    client: Client,
    /// Whether the token is that of an app's installation, and so of no user.
    is_app: bool,
}

impl GitHub {
    pub fn new(client: Client, token: &Secret) -> Self {
        Self { client, is_app: token.expose().starts_with("ghs_") }
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn repository(&self) -> Result<Repository> {
        repository::read(&self.client, self.is_app).await
    }

    async fn has_label(&self, label: &str) -> Result<bool> {
        common::issues::has_own_label(&self.client, label).await
    }

    async fn labelled(&self, label: Option<&str>) -> Result<Changes> {
        common::issues::labelled(&self.client, label).await
    }

    async fn changes(&self, cursor: Timestamp) -> Result<Changes> {
        common::issues::changes(&self.client, cursor).await
    }

    async fn issue(&self, number: u64, label: &str) -> Result<Option<Issue>> {
        issues::read(&self.client, number, label).await
    }

    async fn blockers(&self, issue: u64) -> Result<Vec<String>> {
        issues::blockers(&self.client, issue).await
    }

    async fn comments(&self, subject: Subject) -> Result<Vec<Comment>> {
        common::comments::all(&self.client, subject, |pull| reviews::read(&self.client, pull)).await
    }

    async fn add_comment(&self, subject: Subject, text: &str) -> Result<String> {
        common::comments::add(&self.client, subject, text).await
    }

    async fn edit_comment(&self, _: Subject, id: &str, text: &str) -> Result<bool> {
        common::comments::edit(&self.client, id, text).await
    }

    async fn pull(&self, number: u64) -> Result<Option<Pull>> {
        common::pulls::get(&self.client, number).await
    }

    async fn find_pull(&self, branch: &str, _: &str) -> Result<Option<Pull>> {
        pulls::find(&self.client, branch).await
    }

    async fn open_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        open_once(self, pull, pulls::create(&self.client, pull)).await
    }

    async fn reopen_pull(&self, number: u64) -> Result<Pull> {
        common::pulls::reopen(&self.client, number).await
    }

    async fn head_of(&self, branch: &str) -> Result<Option<String>> {
        repository::head_of(&self.client, branch).await
    }

    async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        checks::read(&self.client, commit).await
    }

    async fn log_end(&self, job: u64) -> Result<Option<String>> {
        log_end(&self.client, self.client.repo(&format!("actions/jobs/{job}/logs"))).await
    }
}

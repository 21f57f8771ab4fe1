//! The trait, for GitLab.

use agentd_core::forge::{Changes, Check, Comment, Issue, Pull, Subject};
use agentd_core::units::Timestamp;
use async_trait::async_trait;

use super::{checks, issues, lists, merge_requests, notes, project};
use crate::error::Result;
use crate::forge::{Forge, NewPull, Repository};
use crate::http::{Client, log_end};
use crate::pulls::open_once;

pub struct GitLab {
    client: Client,
}

impl GitLab {
    pub fn new(client: Client) -> Self {
        Self { client }
    }
}

#[async_trait]
impl Forge for GitLab {
    async fn repository(&self) -> Result<Repository> {
        project::read(&self.client).await
    }

    async fn has_label(&self, label: &str) -> Result<bool> {
        lists::has_label(&self.client, label).await
    }

    async fn labelled(&self, label: Option<&str>) -> Result<Changes> {
        lists::labelled(&self.client, label).await
    }

    async fn changes(&self, cursor: Timestamp) -> Result<Changes> {
        lists::changes(&self.client, cursor).await
    }

    async fn issue(&self, number: u64, label: &str) -> Result<Option<Issue>> {
        issues::read(&self.client, number, label).await
    }

    async fn blockers(&self, issue: u64) -> Result<Vec<String>> {
        issues::blockers(&self.client, issue).await
    }

    async fn comments(&self, subject: Subject) -> Result<Vec<Comment>> {
        notes::comments(&self.client, subject).await
    }

    async fn add_comment(&self, subject: Subject, text: &str) -> Result<String> {
        notes::add(&self.client, subject, text).await
    }

    async fn edit_comment(&self, subject: Subject, id: &str, text: &str) -> Result<bool> {
        notes::edit(&self.client, subject, id, text).await
    }

    async fn pull(&self, number: u64) -> Result<Option<Pull>> {
        merge_requests::get(&self.client, number).await
    }

    async fn find_pull(&self, branch: &str, _: &str) -> Result<Option<Pull>> {
        merge_requests::find(&self.client, branch).await
    }

    async fn open_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        open_once(self, pull, merge_requests::create(&self.client, pull)).await
    }

    async fn reopen_pull(&self, number: u64) -> Result<Pull> {
        merge_requests::reopen(&self.client, number).await
    }

    async fn head_of(&self, branch: &str) -> Result<Option<String>> {
        project::head_of(&self.client, branch).await
    }

    async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        checks::read(&self.client, commit).await
    }

    async fn log_end(&self, job: u64) -> Result<Option<String>> {
        log_end(&self.client, self.client.repo(&format!("jobs/{job}/trace"))).await
    }
}

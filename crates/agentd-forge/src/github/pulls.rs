//! Finds and opens a branch's pull request.

use agentd_core::forge::Pull;
use serde_json::json;

use super::repository;
use crate::common::pulls::{self, WirePull};
use crate::error::Result;
use crate::forge::NewPull;
use crate::http::{Client, escape, list};
use crate::pulls::{open_or_newest, title};

pub async fn find(client: &Client, branch: &str) -> Result<Option<Pull>> {
    // The filter needs the present owner, and lets that owner's forks through.
    let owner = repository::settings(client).await?.owner.login;
    let url =
        client.repo(&format!("pulls?state=all&head={}", escape(&format!("{owner}:{branch}"))));
    let found: Vec<WirePull> = list(client, url).await?.items;

    let ours = found.into_iter().filter(|pull| !pull.is_from_fork() && pull.head.branch == branch);
    Ok(open_or_newest(ours.map(Pull::from)))
}

pub async fn create(client: &Client, pull: &NewPull<'_>) -> Result<Pull> {
    let fields = json!({
        "head": pull.branch, "base": pull.base,
        "title": title(pull, ""), "body": pull.description, "draft": pull.is_draft,
    });
    pulls::create(client, fields).await
}

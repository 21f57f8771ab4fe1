//! Finds and opens a branch's pull request.

use agentd_core::forge::{Pull, PullState};
use serde_json::json;

use crate::common::pulls::{self, WirePull};
use crate::error::Result;
use crate::forge::NewPull;
use crate::http::{Client, escape, escape_parts, list_until};
use crate::pulls::{open_or_newest, title};

/// How many of the pull requests that changed last are searched.
const MAX_SEARCHED: usize = 200;

/// Gitea cannot list by branch. It looks up only the first pull request between two branches, so a
/// later one, or one whose base was changed, has to be searched for.
pub async fn find(client: &Client, branch: &str, base: &str) -> Result<Option<Pull>> {
    // Unlike `ref`, the label outlasts the branch.
    let is_ours =
        |pull: &WirePull| !pull.is_from_fork() && pull.head.label.as_deref() == Some(branch);
    let is_ours_and_open = |pull: &WirePull| is_ours(pull) && pull.state() == PullState::Open;

    let url = client.repo(&format!("pulls/{}/{}", escape(base), escape_parts(branch)));
    let first = client.get_if_offered::<WirePull>(url).await?.filter(is_ours);
    if first.as_ref().is_some_and(is_ours_and_open) {
        return Ok(first.map(Pull::from));
    }

    let first_opened = first.as_ref().map(|first| first.created_at);
    let is_enough = |pulls: &[WirePull]| {
        pulls.len() >= MAX_SEARCHED
            || pulls.iter().any(|it| is_ours_and_open(it) || Some(it.updated_at) < first_opened)
    };
    let url = client.repo("pulls?state=all&sort=recentupdate");
    let recent = list_until(client, url, is_enough).await?;
    Ok(open_or_newest(recent.into_iter().filter(is_ours).chain(first).map(Pull::from)))
}

pub async fn create(client: &Client, pull: &NewPull<'_>) -> Result<Pull> {
    let fields = json!({
        "head": pull.branch, "base": pull.base,
        "title": title(pull, "WIP: "), "body": pull.description,
    });
    pulls::create(client, fields).await
}

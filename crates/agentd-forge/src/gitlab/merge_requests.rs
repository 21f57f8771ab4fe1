//! Merge requests, which are GitLab's pull requests.

use agentd_core::forge::{Pull, PullState};
use agentd_core::units::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::error::{Error, Result};
use crate::forge::NewPull;
use crate::http::{Client, escape, list};
use crate::pulls::{open_or_newest, title};

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    target_branch: String,
    /// `None` if it was a fork that has been deleted.
    source_project_id: Option<u64>,
    target_project_id: u64,
    closed_at: Option<Timestamp>,
    merged_at: Option<Timestamp>,
}

impl From<MergeRequest> for Pull {
    fn from(request: MergeRequest) -> Self {
        let (state, closed_at) = match request.state.as_str() {
            "merged" => (PullState::Merged, request.merged_at),
            "closed" => (PullState::Closed, request.closed_at),
            // Also `locked`, while it is being merged.
            _ => (PullState::Open, None),
        };
        let (number, url, base) = (request.iid, request.web_url, request.target_branch);
        Self { number, url, state, base, closed_at }
    }
}

pub async fn get(client: &Client, number: u64) -> Result<Option<Pull>> {
    let url = client.repo(&format!("merge_requests/{number}"));
    Ok(client.get_optional::<MergeRequest>(url).await?.map(Pull::from))
}

pub async fn find(client: &Client, branch: &str) -> Result<Option<Pull>> {
    let url = client.repo(&format!("merge_requests?state=all&source_branch={}", escape(branch)));
    let found: Vec<MergeRequest> = list(client, url).await?.items;
    let ours = found.into_iter().filter(|it| it.source_project_id == Some(it.target_project_id));
    Ok(open_or_newest(ours.map(Pull::from)))
}

pub async fn create(client: &Client, pull: &NewPull<'_>) -> Result<Pull> {
    let fields = json!({
        "source_branch": pull.branch, "target_branch": pull.base,
        "title": title(pull, "Draft: "), "description": pull.description,
    });
    let url = client.repo("merge_requests");
    Ok(client.write::<MergeRequest>(Method::POST, url, fields).await?.into())
}

pub async fn reopen(client: &Client, number: u64) -> Result<Pull> {
    let url = client.repo(&format!("merge_requests/{number}"));
    let fields = json!({ "state_event": "reopen" });
    let pull = Pull::from(client.write::<MergeRequest>(Method::PUT, url, fields).await?);

    // GitLab ignores an event that the state does not allow.
    match pull.state {
        PullState::Open => Ok(pull),
        state => Err(Error::Refused(format!(
            "GitLab leaves !{number} {state}; open a new merge request for its branch"
        ))),
    }
}

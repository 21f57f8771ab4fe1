//! What other programs have reported on a commit.

use agentd_core::forge::{Check, CheckState};
use serde::Deserialize;

use crate::error::Result;
use crate::http::{Client, escape, list_in};

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    /// Gitea's name for it is `status`.
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl From<Status> for Check {
    fn from(status: Status) -> Self {
        let state = match status.state.as_str() {
            "success" | "warning" | "skipped" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Pending,
        };
        Self {
            id: format!("status-{}", status.id),
            name: status.context,
            state,
            description: status.description.unwrap_or_default(),
            url: status.target_url.filter(|url| !url.is_empty()),
            job: None,
        }
    }
}

/// The forge gives only the latest of each name.
pub async fn latest(client: &Client, commit: &str) -> Result<Vec<Check>> {
    let url = client.repo(&format!("commits/{}/status", escape(commit)));
    let statuses = list_in::<Status>(client, url, Some("statuses")).await?;
    Ok(statuses.items.into_iter().map(Check::from).collect())
}

//! A commit's statuses, among which are the jobs of its pipelines.

use std::collections::BTreeMap;

use agentd_core::forge::{Check, CheckState};
use serde::Deserialize;

use crate::error::Result;
use crate::http::{Client, escape, list};

#[derive(Deserialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    allow_failure: Option<bool>,
    description: Option<String>,
    target_url: Option<String>,
}

impl From<Status> for Check {
    fn from(status: Status) -> Self {
        let state = match status.status.as_str() {
            "failed" if status.allow_failure != Some(true) => CheckState::Failed,
            // A manual job may never be started.
            "failed" | "success" | "skipped" | "canceled" | "manual" => CheckState::Passed,
            _ => CheckState::Pending,
        };
        // GitLab does not say which are its own jobs, but other programs link to themselves.
        let url = status.target_url.filter(|url| !url.is_empty());
        let own_page = format!("/-/jobs/{}", status.id);
        let is_job = url.as_ref().is_none_or(|url| url.ends_with(&own_page));

        Self {
            id: status.id.to_string(),
            name: status.name,
            state,
            description: status.description.unwrap_or_default(),
            url,
            job: is_job.then_some(status.id),
        }
    }
}

pub async fn read(client: &Client, commit: &str) -> Result<Vec<Check>> {
    let url = client.repo(&format!("repository/commits/{}/statuses", escape(commit)));
    Ok(latest(list(client, url).await?.items))
}

/// GitLab leaves out a job that was retried, but not the jobs of an earlier pipeline.
fn latest(mut statuses: Vec<Status>) -> Vec<Check> {
    statuses.sort_by_key(|status| status.id);
    let latest: BTreeMap<_, _> = statuses.into_iter().map(|it| (it.name.clone(), it)).collect();
    latest.into_values().map(Check::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_the_latest_run_counts_and_only_if_it_must_pass() {
        let statuses = json!([
            { "id": 5, "name": "a", "status": "something_new" },
            { "id": 1, "name": "a", "status": "failed" },
            { "id": 2, "name": "b", "status": "failed", "allow_failure": true },
            { "id": 3, "name": "c", "status": "failed", "target_url": "https://ci.example/3" },
        ]);

        let checks = latest(from_value(statuses).unwrap());
        let seen: Vec<_> = checks.iter().map(|check| (check.state, check.job)).collect();
        assert_eq!(
            seen,
            [
                (CheckState::Pending, Some(5)),
                (CheckState::Passed, Some(2)),
                (CheckState::Failed, None)
            ]
        );
    }
}

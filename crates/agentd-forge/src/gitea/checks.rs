//! A commit's statuses, and the jobs of Actions behind them.

use agentd_core::forge::{Check, CheckState};
use serde::Deserialize;
use serde_json::Value;

use crate::common::statuses;
use crate::error::{Error, Result};
use crate::http::{Client, escape, log_end};
use crate::memory::Memory;

const RUNS: &str = "/actions/runs/";

/// By commit and check, so that a failure is looked into once.
pub type KnownJobs = Memory<(String, String), Option<u64>>;

/// A run or a job.
#[derive(Deserialize)]
struct Linked {
    id: u64,
    html_url: Option<String>,
}

impl Linked {
    fn page(&self) -> Option<&str> {
        page_in(self.html_url.as_deref()?)
    }
}

/// Only a failed check gets its `job`, because finding that takes two requests.
pub async fn read(client: &Client, known: &KnownJobs, commit: &str) -> Result<Vec<Check>> {
    let mut checks = statuses::latest(client, commit).await?;

    for check in checks.iter_mut().filter(|check| check.state == CheckState::Failed) {
        let Some(page) = check.url.as_deref().and_then(page_in) else { continue };
        if check.description == "Has been cancelled" {
            check.state = CheckState::Passed;
            continue;
        }

        let key = (commit.to_owned(), check.id.clone());
        check.job = match known.get(&key) {
            Some(job) => job,
            None => find_job(client, commit, page).await?,
        };
        known.put(key, check.job, 0);
    }

    for check in &mut checks {
        // Actions leave out the origin.
        if let Some(path) = check.url.as_deref().filter(|url| url.starts_with('/')) {
            check.url = client.api("").join(path).ok().map(String::from);
        }
    }
    Ok(checks)
}

/// Such as `7/jobs/0`. Those numbers need not be the ids that the API takes.
fn page_in(url: &str) -> Option<&str> {
    Some(url.rsplit_once(RUNS)?.1)
}

async fn find_job(client: &Client, commit: &str, page: &str) -> Result<Option<u64>> {
    // Only the repository's owner may list runs. Anyone else can only try the number as the id.
    let number = page.split('/').next().unwrap_or_default();
    let runs =
        linked(client, &format!("actions/runs?head_sha={}&limit=50", escape(commit))).await?;
    let run = runs.iter().find(|run| run.page() == Some(number)).map(|run| run.id);
    let Some(run) = run.or(number.parse().ok()) else { return Ok(None) };

    let jobs = linked(client, &format!("actions/runs/{run}/jobs?limit=50")).await?;
    Ok(jobs.into_iter().find(|job| job.page() == Some(page)).map(|job| job.id))
}

/// Forgejo has these lists in other shapes, or not at all.
async fn linked(client: &Client, target: &str) -> Result<Vec<Linked>> {
    let reply: Value = client.get_if_offered(client.repo(target)).await?.unwrap_or_default();
    let items = reply.get("workflow_runs").unwrap_or(&reply["jobs"]);
    Ok(Vec::deserialize(items).unwrap_or_default())
}

pub async fn log(client: &Client, job: u64) -> Result<Option<String>> {
    match log_end(client, client.repo(&format!("actions/jobs/{job}/logs"))).await {
        // Gitea answers 500 for a log that it does not have. If it answers otherwise, it is not away.
        Err(Error::Away { retry_after: None, .. }) => client.repository().await.map(|_| None),
        other => other,
    }
}

//! A commit's check runs and statuses.

use std::collections::BTreeMap;

use agentd_core::forge::{Check, CheckState};
use serde::Deserialize;

use crate::common::statuses;
use crate::error::{Result, empty_if_refused};
use crate::http::{Client, escape, list_in};

#[derive(Deserialize)]
struct Run {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Option<Output>,
    check_suite: Option<Suite>,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

impl From<Run> for Check {
    fn from(run: Run) -> Self {
        let state = match run.conclusion.as_deref() {
            None => CheckState::Pending,
            Some("failure" | "timed_out" | "startup_failure" | "action_required") => {
                CheckState::Failed
            }
            Some(_) => CheckState::Passed,
        };
        let said = run.output.into_iter().flat_map(|output| [output.title, output.summary]);
        let said: Vec<_> = said.flatten().filter(|words| !words.is_empty()).collect();
        // A job of Actions has the id of its check run.
        let is_job = run.app.and_then(|app| app.slug).is_some_and(|it| it == "github-actions");

        Self {
            id: format!("run-{}", run.id),
            name: run.name,
            state,
            description: said.join("\n"),
            url: run.html_url,
            job: is_job.then_some(run.id),
        }
    }
}

pub async fn read(client: &Client, commit: &str) -> Result<Vec<Check>> {
    let url = client.repo(&format!("commits/{}/check-runs?filter=latest", escape(commit)));
    let (runs, statuses) =
        tokio::join!(list_in(client, url, Some("check_runs")), statuses::latest(client, commit));

    // A token may have the right to only one of the two, which `missing_rights` tells.
    let runs = empty_if_refused(runs.map(|runs| runs.items))?;
    Ok(latest(runs).chain(empty_if_refused(statuses)?).collect())
}

/// Two workflows may each have a job of the same name. Their suites tell them apart.
fn latest(mut runs: Vec<Run>) -> impl Iterator<Item = Check> {
    runs.sort_by_key(|run| run.id);
    let key = |run: &Run| (run.name.clone(), run.check_suite.as_ref().map(|suite| suite.id));
    let latest: BTreeMap<_, _> = runs.into_iter().map(|run| (key(&run), run)).collect();
    latest.into_values().map(Check::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_replaces_only_an_earlier_one_of_its_own_suite() {
        let run = |id: u64, suite: u64, conclusion: Option<&str>| {
            let suite = json!({ "id": suite });
            let run =
                json!({ "id": id, "name": "a", "check_suite": suite, "conclusion": conclusion });
            Run::deserialize(run).unwrap()
        };
        let runs = vec![
            run(4, 1, None),
            run(1, 1, Some("failure")),
            run(2, 2, Some("timed_out")),
            run(3, 3, Some("something_new")),
        ];

        let states: Vec<_> = latest(runs).map(|check| check.state).collect();
        assert_eq!(states, [CheckState::Pending, CheckState::Failed, CheckState::Passed]);
    }
}

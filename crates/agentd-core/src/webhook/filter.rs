//! A profile's webhook, and which deliveries it lets through.

use serde_json::Value;

use super::delivery::Delivery;
use super::payload::{self, is_same_name};
use super::repository;
use crate::names::VariableName;
use crate::repo::RepoUrl;

/// Where the forges name a branch, in any kind of event.
pub(super) const BRANCH: [&str; 10] = [
    "/ref",
    "/pull_request/head/ref",
    "/workflow_run/head_branch",
    "/workflow_job/head_branch",
    "/check_suite/head_branch",
    "/check_run/check_suite/head_branch",
    "/deployment/ref",
    "/object_attributes/ref",
    "/object_attributes/source_branch",
    "/merge_request/source_branch",
];

/// An empty filter lets everything through.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub secret_source: VariableName,
    pub senders: Vec<String>,
    /// Names such as `owner/site`. If there are none, only the profile's repository counts.
    pub repositories: Vec<String>,
    pub events: Vec<String>,
    pub actions: Vec<String>,
    pub labels: Vec<String>,
    /// Keys of the payload, with dots between them.
    pub work_unit: Option<String>,
}

impl Webhook {
    /// The run's work unit, or why there is to be no run. `repo` is the profile's.
    pub fn judge(&self, delivery: &Delivery, repo: &RepoUrl) -> Result<Option<String>, String> {
        self.check_repository(delivery, repo)?;
        self.check_that_it_is_work(delivery)?;

        if !self.senders.iter().any(|name| name == "*") {
            check_filter("senders", &self.senders, payload::sender(&delivery.payload).as_slice())?;
        }
        check_filter("events", &self.events, &delivery.events())?;
        self.check_labels(delivery)?;
        check_filter("actions", &self.actions, &delivery.actions())?;

        let Some(path) = &self.work_unit else { return Ok(None) };
        match delivery.field(path) {
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            _ => Err(format!("it has no text or number at {path}, for the work unit")),
        }
    }

    pub fn check_repository(&self, delivery: &Delivery, repo: &RepoUrl) -> Result<(), String> {
        match repository::foreign_name(&delivery.payload, &self.repositories, repo) {
            Some(name) => Err(format!(
                "it is about another repository, {name}; to take its events, list it in the \
                 webhook's repositories"
            )),
            None => Ok(()),
        }
    }

    fn check_labels(&self, delivery: &Delivery) -> Result<(), String> {
        let checked = check_filter("labels", &self.labels, &delivery.labels_that_count());
        if checked.is_err() && delivery.label_change.is_some() {
            return Err("its sender has added none of the profile's labels".into());
        }
        checked
    }

    fn check_that_it_is_work(&self, delivery: &Delivery) -> Result<(), &'static str> {
        let Delivery { event, payload, .. } = delivery;
        let is_push = delivery.events().contains(&"push");

        // Gitea's test delivery is a push of nothing.
        let moves_nothing = payload["after"].is_string() && payload["before"] == payload["after"];
        if event == "ping" || (is_push && moves_nothing) {
            return Err("it is a ping");
        }

        if event == "status" && !payload["branches"].is_array() {
            return Err("it names no branch, and so may be about one of agentd's own");
        }
        if is_about_own_branch(payload) {
            return Err("it is about a branch of agentd's own");
        }

        let is_zero = |commit: &str| commit.bytes().all(|digit| digit == b'0');
        let pushes_nothing =
            payload["deleted"] == true || payload["after"].as_str().is_some_and(is_zero);
        let wants_deletions = self.events.iter().any(|name| is_same_name(name, "delete"));
        if (is_push && pushes_nothing) || (event == "delete" && !wants_deletions) {
            return Err("it deletes a branch or a tag");
        }

        if delivery.relabels_what_is_closed() {
            return Err("it changes the labels of a closed issue or pull request");
        }
        Ok(())
    }
}

fn is_about_own_branch(payload: &Value) -> bool {
    // A status lists every branch that contains its commit.
    let listed = payload["branches"].as_array().into_iter().flatten();
    let tips = listed.filter(|branch| branch["commit"]["sha"] == payload["sha"]);

    let mut branches = payload::texts(payload, &BRANCH);
    branches.extend(tips.filter_map(|tip| tip["name"].as_str()));
    branches.iter().any(|name| name.trim_start_matches("refs/heads/").starts_with("agentd/"))
}

fn check_filter(key: &str, wanted: &[String], found: &[impl AsRef<str>]) -> Result<(), String> {
    let found: Vec<&str> = found.iter().map(AsRef::as_ref).collect();
    let is_wanted = |found: &&str| wanted.iter().any(|name| is_same_name(name, found));
    if wanted.is_empty() || found.iter().any(is_wanted) {
        return Ok(());
    }
    Err(format!("the profile's {key} have none of {found:?}"))
}

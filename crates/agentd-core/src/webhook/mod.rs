//! Whether a forge's delivery is genuine, and whether it starts a run.

mod delivery;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::names::VariableName;
pub use delivery::{Delivery, Fault};

/// GitHub's own limit is 25 MB.
pub const MAX_BODY_BYTES: usize = 25 << 20;
pub const MOST_RUNS_A_MINUTE: usize = 60;
pub const INPUT_NAME: &str = "event.json";

/// Where the three forges put each fact, in any kind of event.
const SENDER: [&str; 3] = ["/sender/login", "/user/username", "/user_username"];
const ACTION: [&str; 2] = ["/action", "/object_attributes/action"];
const LABELS: [&str; 4] =
    ["/issue/labels", "/pull_request/labels", "/merge_request/labels", "/labels"];
const BRANCH: [&str; 11] = [
    "/ref",
    "/pull_request/head/ref",
    "/workflow_run/head_branch",
    "/workflow_job/head_branch",
    "/check_suite/head_branch",
    "/check_run/check_suite/head_branch",
    "/deployment/ref",
    "/branches/0/name",
    "/object_attributes/ref",
    "/object_attributes/source_branch",
    "/merge_request/source_branch",
];

/// An empty filter lets everything through.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub secret_source: VariableName,
    pub senders: Vec<String>,
    pub events: Vec<String>,
    pub actions: Vec<String>,
    pub labels: Vec<String>,
    /// Keys of the payload, with dots between them.
    pub work_unit: Option<String>,
}

impl Webhook {
    /// The run's work unit, or why there is to be no run.
    pub fn judge(
        &self,
        Delivery { event, payload, .. }: &Delivery,
    ) -> Result<Option<String>, String> {
        let all = |places: &[&str]| -> Vec<&str> {
            places.iter().filter_map(|place| payload.pointer(place)?.as_str()).collect()
        };
        if event == "ping" {
            return Err("it is a ping".into());
        }
        if all(&BRANCH)
            .iter()
            .any(|name| name.trim_start_matches("refs/heads/").starts_with("agentd/"))
        {
            return Err("it is about a branch of agentd's own".into());
        }
        let (senders, anyone) = (all(&SENDER), self.senders.iter().any(|name| name == "*"));
        for (key, wanted, found) in [
            (
                "senders",
                if anyone { &[] } else { &self.senders[..] },
                &senders[..senders.len().min(1)],
            ),
            ("events", &self.events, &[event.as_str()]),
            ("actions", &self.actions, &all(&ACTION)),
            ("labels", &self.labels, &labels(payload)),
        ] {
            let is_wanted = |found: &&str| {
                wanted.iter().any(|name| name.to_lowercase() == found.to_lowercase())
            };
            if !wanted.is_empty() && !found.iter().any(is_wanted) {
                return Err(format!("the profile's {key} have none of {found:?}"));
            }
        }
        let field = |path: &String| match payload.pointer(&format!("/{}", path.replace('.', "/"))) {
            Some(Value::String(text)) => Ok(text.clone()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            _ => Err(format!("it has no text or number at {path}, for the work unit")),
        };
        self.work_unit.as_ref().map(field).transpose()
    }
}

fn labels(payload: &Value) -> Vec<&str> {
    // Otherwise every further label would start the work again.
    if payload["action"] == "labeled" {
        return payload["label"]["name"].as_str().into_iter().collect();
    }
    let lists = LABELS.iter().filter_map(|place| payload.pointer(place)?.as_array()).flatten();
    lists.filter_map(|label| label["name"].as_str().or(label["title"].as_str())).collect()
}

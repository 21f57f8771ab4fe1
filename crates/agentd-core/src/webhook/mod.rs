//! Whether a forge's delivery is genuine, and whether it starts a run.

mod delivery;
mod pace;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::names::VariableName;
pub use delivery::{Delivery, Fault};
pub use pace::{Excess, Pace};

/// GitHub's own limit is 25 MB.
pub const MAX_BODY_BYTES: usize = 25 << 20;
pub const INPUT_NAME: &str = "event.json";

/// Where the three forges put each fact, in any kind of event.
const SENDER: [&str; 3] = ["/sender/login", "/user/username", "/user_username"];
const ACTION: [&str; 2] = ["/action", "/object_attributes/action"];
const LABELS: [&str; 4] =
    ["/issue/labels", "/pull_request/labels", "/merge_request/labels", "/labels"];
const BRANCH: [&str; 10] = [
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
        // Gitea's test delivery is a push of nothing.
        let moves_nothing = payload["after"].is_string() && payload["before"] == payload["after"];
        if event == "ping" || event == "push" && moves_nothing {
            return Err("it is a ping".into());
        }
        if event == "status" && !payload["branches"].is_array() {
            return Err("it names no branch, and so may be about one of agentd's own".into());
        }
        // A status lists every branch that contains its commit.
        let listed = payload["branches"].as_array().into_iter().flatten();
        let tips = listed.filter(|branch| branch["commit"]["sha"] == payload["sha"]);
        let mut branches =
            all(&BRANCH).into_iter().chain(tips.filter_map(|tip| tip["name"].as_str()));
        if branches.any(|name| name.trim_start_matches("refs/heads/").starts_with("agentd/")) {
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

/// A change of labels counts only for those that it adds, or each would start the work again.
fn labels(payload: &Value) -> Vec<&str> {
    let names = |place: &str| -> Vec<&str> {
        let list = payload.pointer(place).and_then(Value::as_array).into_iter().flatten();
        list.filter_map(|label| label["name"].as_str().or(label["title"].as_str())).collect()
    };
    let changes = &payload["changes"];
    match payload["action"].as_str() {
        Some("labeled") => payload["label"]["name"].as_str().into_iter().collect(),
        Some("unlabeled") => Vec::new(),
        Some("label_updated") if changes.is_object() => names("/changes/added_labels"),
        _ if changes["labels"].is_object() => {
            let (mut added, before) =
                (names("/changes/labels/current"), names("/changes/labels/previous"));
            added.retain(|name| !before.contains(name));
            added
        }
        _ => LABELS.into_iter().flat_map(names).collect(),
    }
}

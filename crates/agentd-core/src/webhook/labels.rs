//! The labels that a delivery is about.

use serde_json::Value;

/// Where the forges list the labels of an issue or a pull request.
const LISTS: [&str; 4] =
    ["/issue/labels", "/pull_request/labels", "/merge_request/labels", "/labels"];
const SUBJECTS: [&str; 3] = ["/issue", "/pull_request", "/object_attributes"];

#[derive(Debug, PartialEq)]
pub(super) enum LabelChange {
    Known {
        added: Vec<String>,
        removes: bool,
    },
    /// Gitea says only that something changed. See [`super::gitea`].
    Vague,
}

impl LabelChange {
    pub fn of(payload: &Value) -> Option<Self> {
        let changes = &payload["changes"];
        let action = payload["action"].as_str().or(payload["object_attributes"]["action"].as_str());

        let change = match action {
            Some("labeled") => {
                let label = payload["label"]["name"].as_str().map(str::to_owned);
                Self::adding(Vec::from_iter(label))
            }
            Some("unlabeled" | "label_cleared") => Self::Known { added: Vec::new(), removes: true },
            Some("label_updated") if !changes.is_object() => Self::Vague,
            Some("label_updated") => Self::Known {
                added: names(payload, "/changes/added_labels"),
                removes: !names(payload, "/changes/removed_labels").is_empty(),
            },
            // The others follow an opening with a delivery for its labels, and GitLab does not.
            Some("open") => Self::adding(names(payload, "/labels")),
            _ if changes["labels"].is_object() => Self::between(
                names(payload, "/changes/labels/previous"),
                names(payload, "/changes/labels/current"),
            ),
            _ => return None,
        };
        Some(change)
    }

    pub fn adding(added: Vec<String>) -> Self {
        Self::Known { added, removes: false }
    }

    fn between(before: Vec<String>, after: Vec<String>) -> Self {
        let removes = before.iter().any(|name| !after.contains(name));
        let added = after.into_iter().filter(|name| !before.contains(name)).collect();
        Self::Known { added, removes }
    }

    /// What GitHub would call it.
    pub fn actions(&self) -> &'static [&'static str] {
        let Self::Known { added, removes } = self else { return &["labeled", "unlabeled"] };
        let adds = !added.is_empty();
        match (adds, removes) {
            (true, true) => &["labeled", "unlabeled"],
            (true, false) => &["labeled"],
            (false, true) => &["unlabeled"],
            (false, false) => &[],
        }
    }
}

/// The labels that the issue or the pull request has.
pub fn listed(payload: &Value) -> Vec<String> {
    LISTS.into_iter().flat_map(|pointer| names(payload, pointer)).collect()
}

pub fn is_closed_unmerged(payload: &Value) -> bool {
    let mut subjects = SUBJECTS.iter().filter_map(|pointer| payload.pointer(pointer));
    subjects.any(|subject| subject["state"] == "closed" && subject["merged"] != true)
}

fn names(payload: &Value, pointer: &str) -> Vec<String> {
    let Some(Value::Array(labels)) = payload.pointer(pointer) else { return Vec::new() };
    labels
        .iter()
        .filter_map(|label| label["name"].as_str().or(label["title"].as_str()))
        .map(str::to_owned)
        .collect()
}

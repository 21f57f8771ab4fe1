//! The labels that a delivery is about.

use serde_json::Value;

use super::Delivery;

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

fn names(payload: &Value, place: &str) -> Vec<String> {
    let list = payload.pointer(place).and_then(Value::as_array).into_iter().flatten();
    list.filter_map(|label| label["name"].as_str().or(label["title"].as_str()))
        .map(str::to_owned)
        .collect()
}

impl LabelChange {
    pub fn of(payload: &Value) -> Option<Self> {
        let changes = &payload["changes"];
        let action = payload["action"].as_str().or(payload["object_attributes"]["action"].as_str());
        let (added, removes) = match action {
            Some("labeled") => {
                (payload["label"]["name"].as_str().into_iter().map(str::to_owned).collect(), false)
            }
            Some("unlabeled" | "label_cleared") => (Vec::new(), true),
            Some("label_updated") if !changes.is_object() => return Some(Self::Vague),
            Some("label_updated") => {
                let removed = names(payload, "/changes/removed_labels");
                (names(payload, "/changes/added_labels"), !removed.is_empty())
            }
            // The others follow an opening with a delivery for its labels, and GitLab does not.
            Some("open") => (names(payload, "/labels"), false),
            _ if changes["labels"].is_object() => {
                let before = names(payload, "/changes/labels/previous");
                let mut after = names(payload, "/changes/labels/current");
                let removes = before.iter().any(|name| !after.contains(name));
                after.retain(|name| !before.contains(name));
                (after, removes)
            }
            _ => return None,
        };
        Some(Self::Known { added, removes })
    }

    /// What GitHub would call it.
    pub fn actions(&self) -> Vec<&'static str> {
        let (adds, removes) = match self {
            Self::Known { added, removes } => (!added.is_empty(), *removes),
            Self::Vague => (true, true),
        };
        [adds.then_some("labeled"), removes.then_some("unlabeled")].into_iter().flatten().collect()
    }
}

impl Delivery {
    /// A change of labels counts only for those that it adds, or each would start the work again.
    pub(super) fn labels_that_count(&self) -> Vec<String> {
        match &self.label_change {
            Some(LabelChange::Known { added, .. }) => added.clone(),
            Some(LabelChange::Vague) => Vec::new(),
            None => self.listed_labels(),
        }
    }

    pub(super) fn listed_labels(&self) -> Vec<String> {
        LISTS.into_iter().flat_map(|place| names(&self.payload, place)).collect()
    }

    /// Such labels sort what is over. A merged pull request's may ask for more, such as a backport.
    pub(super) fn relabels_what_is_closed(&self) -> bool {
        let mut subjects = SUBJECTS.iter().filter_map(|place| self.payload.pointer(place));
        let is_closed = subjects.any(|it| it["state"] == "closed" && it["merged"] != true);
        is_closed && self.label_change.is_some() && !self.actions().contains(&"closed")
    }
}

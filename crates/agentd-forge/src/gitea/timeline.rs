//! What has happened on an issue or a pull request.

use agentd_core::units::Timestamp;
use serde::Deserialize;

use crate::common::issues::Label;
use crate::common::user::User;
use crate::error::Result;
use crate::history::{Deed, Event};
use crate::http::{Client, list_until};

#[derive(Deserialize)]
pub struct Entry {
    id: u64,
    #[serde(rename = "type")]
    kind: String,
    user: Option<User>,
    body: Option<String>,
    label: Option<Label>,
    review_id: Option<u64>,
    pub created_at: Timestamp,
}

impl Entry {
    pub fn submits(&self, review: u64) -> bool {
        self.kind == "review" && self.review_id == Some(review)
    }

    pub fn into_event(self) -> Option<Event> {
        let deed = match self.kind.as_str() {
            "label" => Deed::Label {
                event_id: self.id,
                name: self.label?.name,
                is_added: self.body.as_deref() == Some("1"),
            },
            "change_title" => Deed::Edit,
            _ => return None,
        };
        Some(Event { at: self.created_at, by: self.user.map(|user| user.login), deed })
    }
}

/// Gitea does not say whether more pages follow, so the caller says when it has enough.
pub async fn read(
    client: &Client,
    number: u64,
    is_enough: impl Fn(&[Entry]) -> bool,
) -> Result<Vec<Entry>> {
    list_until(client, client.repo(&format!("issues/{number}/timeline")), is_enough).await
}

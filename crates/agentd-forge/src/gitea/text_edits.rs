//! Whether an issue's text is still the one that was labelled.
//!
//! An edit of the text leaves no entry in the timeline. It moves `updated_at`, but so does a comment
//! after it. So the text counts as edited unless something proves that it was not.

use std::collections::HashMap;

use agentd_core::forge::Labelling;
use agentd_core::units::Timestamp;
use serde::Deserialize;

use crate::http::{Client, escape_parts};
use crate::memory::Memory;

/// An issue as one reply had it.
pub struct Reading<'a> {
    pub number: u64,
    pub text: &'a str,
    pub updated_at: Timestamp,
    pub content_version: Option<u64>,
}

/// The texts that are proven, by the id of their labelling.
pub struct LabelledTexts(Memory<String, String>);

#[derive(Deserialize)]
struct Overview {
    /// By the id of the comment, which is 0 for the issue's own text.
    #[serde(rename = "editedHistoryCountMap")]
    edited: HashMap<u64, u64>,
}

impl LabelledTexts {
    pub fn new() -> Self {
        Self(Memory::new())
    }

    pub async fn is_as_labelled(
        &self,
        client: &Client,
        issue: &Reading<'_>,
        labelling: &Labelling,
    ) -> bool {
        if let Some(labelled) = self.0.get(&labelling.id) {
            return labelled == issue.text;
        }

        let is_proven = issue.updated_at <= labelling.at
            || match issue.content_version {
                Some(edits) => edits == 0,
                None => site_shows_no_edit(client, issue.number).await,
            };
        if is_proven {
            self.0.put(labelling.id.clone(), issue.text.to_owned(), issue.text.len());
        }
        is_proven
    }
}

/// Asks what the issue's web page asks to show "edited". That is no part of the API and takes no
/// token, so it works only for a public repository, and any failure just proves nothing.
async fn site_shows_no_edit(client: &Client, number: u64) -> bool {
    let path = escape_parts(&client.path);
    let url = client.api(&format!("../../{path}/issues/{number}/content-history/overview"));
    let overview = client.get_if_offered::<Overview>(url).await;
    overview.ok().flatten().is_some_and(|overview| !overview.edited.contains_key(&0))
}

//! The words for what a token may not do.

use reqwest::Url;
use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::http::Client;

/// What is wrong with a repository, as its own description says.
pub struct Hindrances {
    pub is_archived: bool,
    pub denies_push: bool,
    pub lacks_pulls: bool,
}

impl Hindrances {
    /// `role` is the least one that may push.
    pub fn sentences(&self, role: &str) -> Vec<String> {
        let no_push = format!("The token's user may not push; give that user the role {role}.");
        let all = [
            (self.is_archived, "The repository is archived; unarchive it."),
            (self.denies_push, &no_push),
            (self.lacks_pulls, "Pull requests are off; turn them on in the repository's settings."),
        ];
        all.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.into()).collect()
    }
}

pub fn lacks_scope(scope: &str) -> String {
    format!("The token lacks the scope {scope}; make one that has it.")
}

/// Finds out by trying whether the token may read `what`.
pub async fn try_reading(
    client: &Client,
    url: Url,
    what: &str,
    right: &str,
) -> Result<Option<String>> {
    match client.get::<IgnoredAny>(url).await {
        Err(Error::Refused(_)) => {
            Ok(Some(format!("The token may not read {what}; give it {right}.")))
        }
        other => other.map(|_| None),
    }
}

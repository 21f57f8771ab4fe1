//! Pull requests.

use agentd_core::forge::{Pull, PullState};
use agentd_core::units::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::http::Client;

#[derive(Deserialize)]
pub struct WirePull {
    number: u64,
    html_url: String,
    state: String,
    pub head: Side,
    base: Side,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    closed_at: Option<Timestamp>,
    merged_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Side {
    #[serde(rename = "ref")]
    pub branch: String,
    pub label: Option<String>,
    /// `None` if it was a fork that has been deleted.
    repo: Option<Repo>,
}

#[derive(Deserialize, PartialEq)]
struct Repo {
    id: u64,
}

impl WirePull {
    pub fn is_from_fork(&self) -> bool {
        self.head.repo.is_none() || self.head.repo != self.base.repo
    }

    pub fn state(&self) -> PullState {
        match (self.merged_at, self.state.as_str()) {
            (Some(_), _) => PullState::Merged,
            (None, "closed") => PullState::Closed,
            (None, _) => PullState::Open,
        }
    }
}

impl From<WirePull> for Pull {
    fn from(pull: WirePull) -> Self {
        let state = pull.state();
        let closed_at = pull.closed_at.or(pull.merged_at).filter(|_| state != PullState::Open);
        Self { number: pull.number, url: pull.html_url, state, base: pull.base.branch, closed_at }
    }
}

pub async fn get(client: &Client, number: u64) -> Result<Option<Pull>> {
    let pull = client.get_optional::<WirePull>(client.repo(&format!("pulls/{number}"))).await?;
    Ok(pull.map(Pull::from))
}

pub async fn create(client: &Client, fields: Value) -> Result<Pull> {
    Ok(client.write::<WirePull>(Method::POST, client.repo("pulls"), fields).await?.into())
}

pub async fn reopen(client: &Client, number: u64) -> Result<Pull> {
    let url = client.repo(&format!("pulls/{number}"));
    Ok(client.write::<WirePull>(Method::PATCH, url, json!({ "state": "open" })).await?.into())
}

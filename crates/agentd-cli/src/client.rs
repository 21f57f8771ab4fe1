//! Requests to the daemon.

use std::path::PathBuf;
use std::time::Duration;

use agentd_protocol::api::{ErrorBody, Session};
use anyhow::{Context, Result};
use reqwest::{RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Failure, tell};

/// How long a command waits for a daemon that went away under it.
const RESTART_PATIENCE: Duration = Duration::from_secs(60);

pub struct Client {
    socket: PathBuf,
    http: reqwest::Client,
}

/// The daemon did not answer, or stopped in the middle.
#[derive(Debug, thiserror::Error)]
#[error("the connection failed")]
pub struct Lost {
    /// Whether the daemon may have seen the request.
    pub was_connected: bool,
}

impl Client {
    pub fn new(socket: PathBuf) -> Result<Self> {
        let http =
            reqwest::Client::builder().unix_socket(socket.clone()).tls_certs_only([]).build()?;
        Ok(Self { socket, http })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        self.json(self.http.get(url(path)?).query(query)).await
    }

    /// For a request that must not be made twice.
    pub async fn post_once<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(self.http.post(url(path)?).json(body)).await
    }

    /// Repeats the request if a restart cuts it off.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        let mut outage = Outage::default();
        loop {
            match self.post_once(path, body).await {
                Err(error)
                    if outage.since.is_some()
                        || error.downcast_ref::<Lost>().is_some_and(|lost| lost.was_connected) =>
                {
                    outage.sit_out(error).await?
                }
                answer => return answer,
            }
        }
    }

    pub async fn session(&self, id: &str) -> Result<Session> {
        self.get(&["sessions", id], &()).await
    }

    pub async fn stream(&self, path: &[&str], query: &impl Serialize) -> Result<Response> {
        self.send(self.http.get(url(path)?).query(query)).await
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.lost(&error))?;
        serde_json::from_slice(&body)
            .context("the daemon's answer cannot be read; is it another version of agentd?")
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.lost(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let ErrorBody { error, details } = response
            .json()
            .await
            .unwrap_or(ErrorBody { error: status.to_string(), details: Vec::new() });
        let failure = if status.is_client_error() {
            Failure::usage(error)
        } else {
            Failure::infrastructure(error)
        };
        Err(Failure { details, ..failure }.into())
    }

    pub fn lost(&self, error: &reqwest::Error) -> anyhow::Error {
        let message = format!(
            "no daemon answers at {}; start one with agentd daemon, as this user and with this \
             config",
            self.socket.display()
        );
        anyhow::Error::new(Lost { was_connected: !error.is_connect() })
            .context(Failure::infrastructure(message))
    }
}

fn url(path: &[&str]) -> Result<reqwest::Url> {
    anyhow::ensure!(
        path.iter().all(|part| !part.trim_matches('.').is_empty()),
        Failure::usage("an ID is a session id, a prefix of one, or last")
    );
    let mut url = reqwest::Url::parse("http://agentd/v1")?;
    url.path_segments_mut().expect("the base has a path").extend(path);
    Ok(url)
}

/// A time without a daemon.
#[derive(Default)]
pub struct Outage {
    since: Option<Instant>,
}

impl Outage {
    /// Pauses before another try, or gives `error` back if there is no point in one.
    pub async fn sit_out(&mut self, error: anyhow::Error) -> Result<()> {
        if !error.is::<Lost>() {
            return Err(error);
        }
        let since = self.since.get_or_insert_with(|| {
            tell("the daemon has gone away; waiting for it to come back");
            Instant::now()
        });
        if since.elapsed() > RESTART_PATIENCE {
            return Err(error.context("the session goes on; agentd wait picks it up again"));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(())
    }
}

//! Requests to the daemon.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use agentd_protocol::api::{ErrorBody, Session};
use anyhow::{Context, Result};
use reqwest::{RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::arguments::Target;
use crate::console::tell;
use crate::failure::Failure;

/// How long a command waits for a daemon that went away under it.
const RESTART_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Client {
    socket: PathBuf,
    http: reqwest::Client,
}

/// The daemon did not answer, or stopped in the middle.
#[derive(Debug, thiserror::Error)]
#[error("the connection failed")]
pub struct ConnectionLost {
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
            let error = match self.post_once(path, body).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };

            // A daemon that was never there is not waited for.
            let was_cut_off =
                error.downcast_ref::<ConnectionLost>().is_some_and(|lost| lost.was_connected);
            if !was_cut_off && !outage.has_begun() {
                return Err(error);
            }
            outage.wait_to_retry(error).await?;
        }
    }

    pub async fn session(&self, id: &str) -> Result<Session> {
        self.get(&["sessions", id], &()).await
    }

    /// The session that `target` has come to. One that is held back does not count yet.
    pub async fn resolve(&self, target: &Target) -> Result<Session> {
        if target.is_exact {
            return self.session(&target.id).await;
        }
        self.get(&["sessions", &target.id, "latest"], &()).await
    }

    /// Passes the daemon's answer on unparsed, which keeps a long one quick.
    pub async fn copy(
        &self,
        path: &[&str],
        query: &impl Serialize,
        to: &mut impl Write,
    ) -> Result<()> {
        let mut response = self.stream(path, query).await?;
        while let Some(bytes) = response.chunk().await.map_err(|error| self.lost(&error))? {
            to.write_all(&bytes)?;
        }
        Ok(())
    }

    pub async fn stream(&self, path: &[&str], query: &impl Serialize) -> Result<Response> {
        self.send(self.http.get(url(path)?).query(query)).await
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = self.send(request).await?;
        let body = response.bytes().await.map_err(|error| self.lost(&error))?;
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
        anyhow::Error::new(ConnectionLost { was_connected: !error.is_connect() })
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
    fn has_begun(&self) -> bool {
        self.since.is_some()
    }

    /// Pauses before another try, or gives `error` back if there is no point in one.
    pub async fn wait_to_retry(&mut self, error: anyhow::Error) -> Result<()> {
        if !error.is::<ConnectionLost>() {
            return Err(error);
        }

        let since = self.since.get_or_insert_with(|| {
            tell("the daemon has gone away; waiting for it to come back");
            Instant::now()
        });
        if since.elapsed() > RESTART_TIMEOUT {
            return Err(error.context("the session goes on; agentd wait picks it up again"));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(())
    }
}

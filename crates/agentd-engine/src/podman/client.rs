//! One request to the API.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::errors::{Restarted, with_remedy};
use super::settings::Settings;
use super::system_service::Service;

/// The oldest API that has all that agentd uses. Newer versions still serve it.
const BASE: &str = "http://podman/v4.0.0/libpod";

/// The longest that a request may take, unless it sets its own limit.
const TIMEOUT: Duration = Duration::from_secs(120);

/// For requests that copy or download an image.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Client {
    settings: Arc<Settings>,
    service: Mutex<Option<Service>>,
}

impl Client {
    /// Connects on first use.
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, service: Mutex::default() }
    }

    pub async fn shut_down(&self) {
        if let Some(service) = self.service.lock().await.take() {
            service.stop().await;
        }
    }

    /// A client of the service that answered last. With `recheck`, of one that answers now.
    async fn http(&self, recheck: bool) -> Result<reqwest::Client> {
        let mut slot = self.service.lock().await;
        if let Some(service) = &*slot
            && (!recheck || service.answers())
        {
            return Ok(service.http.clone());
        }
        *slot = None;
        Ok(slot.insert(Service::find(&self.settings).await?).http.clone())
    }

    /// The response, or `None` if what the path names does not exist.
    pub async fn try_call(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Response>> {
        let send = async |recheck| {
            let request =
                self.http(recheck).await?.request(method.clone(), format!("{BASE}{path}"));
            anyhow::Ok(build(request.timeout(TIMEOUT)).send().await)
        };
        match send(false).await? {
            // The service has gone or restarted. Every request that agentd makes can be repeated.
            Err(error) if !error.is_timeout() => {
                tokio::time::sleep(Duration::from_millis(50)).await;
                Self::judge(send(true).await?).await.context(Restarted)
            }
            sent => Self::judge(sent).await,
        }
    }

    async fn judge(response: reqwest::Result<Response>) -> Result<Option<Response>> {
        let response = response
            .map_err(reqwest::Error::without_url)
            .context("Podman's service did not answer")?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() || status == StatusCode::NOT_MODIFIED => {
                Ok(Some(response))
            }
            status => {
                #[derive(Deserialize)]
                struct Failure {
                    message: String,
                }
                let message =
                    response.json().await.map_or(status.to_string(), |Failure { message }| message);
                bail!("Podman: {}", with_remedy(&message))
            }
        }
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        self.try_call(method, path, build)
            .await?
            .with_context(|| format!("Podman found nothing for {path}"))
    }
}

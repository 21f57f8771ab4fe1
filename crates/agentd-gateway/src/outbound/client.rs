//! Sends requests over pooled connections.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioTimer;

use super::connector::Connector;
use super::dialer::Dialer;
use super::tls::{HttpVersions, TlsClient};
use crate::body::Body;
use crate::failure::Failure;
use crate::task_group::TaskGroup;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

type Pool = Client<Connector, Body>;

pub struct HttpClient {
    dialer: Arc<Dialer>,
    tls: Arc<TlsClient>,
    tasks: TaskGroup,
    any_version: OnceLock<Pool>,
    http1_only: OnceLock<Pool>,
}

impl HttpClient {
    pub fn new(dialer: Arc<Dialer>, tls: Arc<TlsClient>, tasks: TaskGroup) -> Self {
        Self { dialer, tls, tasks, any_version: OnceLock::new(), http1_only: OnceLock::new() }
    }

    pub async fn send(
        &self,
        request: Request<Body>,
        versions: HttpVersions,
    ) -> Result<Response<Incoming>, Failure> {
        let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let error = match self.pool(versions).request(request).await {
            Ok(response) => return Ok(response),
            Err(error) => anyhow::Error::new(error),
        };

        // hyper wraps what the connector has reported.
        match error.chain().find_map(|cause| cause.downcast_ref::<Failure>()) {
            Some(failure) => Err(failure.clone()),
            None => {
                Err(Failure::Unreachable(format!("agentd got no answer from {host}: {error:#}")))
            }
        }
    }

    fn pool(&self, versions: HttpVersions) -> &Pool {
        let pool = match versions {
            HttpVersions::Any => &self.any_version,
            HttpVersions::Http1Only => &self.http1_only,
        };

        pool.get_or_init(|| {
            Client::builder(self.tasks.clone())
                .timer(TokioTimer::new())
                .http2_keep_alive_interval(IDLE_TIMEOUT)
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .build(Connector { dialer: self.dialer.clone(), tls: self.tls.clone(), versions })
        })
    }
}

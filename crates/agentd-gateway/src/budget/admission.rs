//! Recognises model calls, and lets those through that the budget allows.

use std::sync::Arc;

use agentd_core::metering::{Call, Endpoint};
use agentd_core::network::{Access, Target};
use agentd_core::outage::Key;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::{Method, Request, Response, StatusCode, header};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::billing::Billing;
use super::call::{MeteredCall, Permits};
use super::witness::{SuccessListener, Witness, now};
use crate::body::{self, Body, UnknownEncoding};
use crate::failure::error_response;

/// Further model calls wait. This bounds both their buffers and the overshoot of a budget.
const MAX_CALLS: usize = 16;
/// A few bytes can unpack to a large body, so a session may hold only a few of those at once.
const MAX_LARGE_CALLS: usize = 2;

const LARGE_REQUEST_BYTES: usize = 4 << 20;
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Why a request is not sent. The text is for the session.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("agentd cannot meter this endpoint, and the profile has a budget")]
    Unmeterable,
    #[error("agentd meters this endpoint over plain HTTP only")]
    WebSocket,
    #[error(transparent)]
    Encoding(#[from] UnknownEncoding),
    #[error("agentd could not read the model call; its limit is 64 MiB")]
    Unreadable,
    #[error("agentd refused the call, and stops the session: {0}")]
    OverBudget(String),
}

impl From<Rejection> for Response<Body> {
    fn from(rejection: Rejection) -> Self {
        let status = match rejection {
            Rejection::Unmeterable | Rejection::OverBudget(_) => StatusCode::FORBIDDEN,
            // On this status Codex turns to plain requests.
            Rejection::WebSocket => StatusCode::UPGRADE_REQUIRED,
            Rejection::Encoding(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Rejection::Unreadable => StatusCode::PAYLOAD_TOO_LARGE,
        };
        error_response(status, &rejection.to_string())
    }
}

pub struct Admission {
    access: Arc<Access>,
    billing: Arc<Billing>,
    on_success: SuccessListener,
    calls: Arc<Semaphore>,
    large_calls: Arc<Semaphore>,
}

impl Admission {
    pub fn new(access: Arc<Access>, billing: Billing, on_success: SuccessListener) -> Self {
        Self {
            access,
            billing: Arc::new(billing),
            on_success,
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            large_calls: Arc::new(Semaphore::new(MAX_LARGE_CALLS)),
        }
    }

    /// `None` if `request` is no model call. If it is one, its body is in memory afterwards.
    pub async fn admit(
        &self,
        request: &mut Request<Body>,
        target: &Target,
        key: Key,
        is_upgrade: bool,
    ) -> Result<Option<MeteredCall>, Rejection> {
        let endpoint = match self.endpoint_of(request, target, is_upgrade) {
            Some(Endpoint::Unmeterable) if self.billing.has_budget() => {
                return Err(Rejection::Unmeterable);
            }
            None | Some(Endpoint::Unmeterable) => return Ok(None),
            Some(_) if is_upgrade => return Err(Rejection::WebSocket),
            Some(endpoint) => endpoint,
        };
        let mut permits = Permits { _call: acquire(&self.calls).await, large_body: None };

        let encoded = std::mem::take(request.body_mut());
        let decoded = body::decoded(request.headers_mut(), encoded)?;
        let bytes = self.read_body(decoded, &mut permits).await?;
        let (call, bytes) = agentd_host::blocking(move || {
            let (call, amended) = Call::read(endpoint, &bytes);
            (call, amended.unwrap_or(bytes))
        })
        .await;

        if let Some(reason) = self.billing.objection(&call).await {
            self.billing.stop_session(reason.clone());
            return Err(Rejection::OverBudget(reason));
        }

        let witness = Witness {
            journal: self.billing.journal.clone(),
            on_success: self.on_success.clone(),
            target: target.clone(),
            key,
            sent: now(),
        };
        if let Some(reason) = self.billing.daily_objection() {
            witness.reached_daily_budget(reason.clone());
            return Err(Rejection::OverBudget(reason));
        }

        let call = MeteredCall::new(self.billing.clone(), witness, call, bytes.len(), permits);
        request.headers_mut().remove(header::CONTENT_LENGTH);
        *request.body_mut() = body::full(bytes);
        Ok(Some(call))
    }

    /// Returns once no call is in flight.
    pub async fn until_idle(&self) {
        let _ = self.calls.acquire_many(MAX_CALLS as u32).await;
    }

    /// `None` if the request costs nothing.
    fn endpoint_of(
        &self,
        request: &Request<Body>,
        target: &Target,
        is_upgrade: bool,
    ) -> Option<Endpoint> {
        let path = request.uri().path();
        let method = request.method();
        let provider = self.access.provider_at(target);

        if is_upgrade || method == Method::POST {
            return match provider {
                Some(provider) => Endpoint::of_provider(provider, path),
                None => Endpoint::at(path),
            };
        }

        // Listing and deleting are free. With a body, a server may take any method for a POST.
        let lists_or_deletes = method.is_safe() || method == Method::DELETE;
        let is_free = lists_or_deletes && request.body().is_end_stream();
        if provider.is_none() || is_free { None } else { Some(Endpoint::Unmeterable) }
    }

    async fn read_body(&self, mut body: Body, permits: &mut Permits) -> Result<Vec<u8>, Rejection> {
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Rejection::Unreadable)?;
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());

            if bytes.len() > MAX_REQUEST_BYTES {
                return Err(Rejection::Unreadable);
            }
            if bytes.len() > LARGE_REQUEST_BYTES && permits.large_body.is_none() {
                permits.large_body = Some(acquire(&self.large_calls).await);
            }
        }
        Ok(bytes)
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the semaphore is never closed")
}

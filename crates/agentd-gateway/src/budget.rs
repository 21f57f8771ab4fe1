//! Checks each model call against the budget before it is made, and counts it afterwards.

use std::io;
use std::sync::Arc;

use agentd_core::metering::{Call, Endpoint, Meter};
use agentd_core::network::{NetworkEvent, Target};
use chrono::Utc;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, Response, StatusCode, header};
use tokio::sync::OwnedSemaphorePermit;

use crate::passage::Passage;
use crate::reply::{Body, answer, decoded};

const MAX_REQUEST_BYTES: usize = 64 << 20;

/// A call in flight. It is counted when it is done, or when it is dropped.
pub struct Tab {
    passage: Arc<Passage>,
    target: Target,
    call: Call,
    meter: Meter,
    is_settled: bool,
    _turn: OwnedSemaphorePermit,
}

impl Passage {
    /// Opens a tab if `request` is a model call. The error is the answer to give instead.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        request: &mut Request<Body>,
        target: &Target,
        upgrades: bool,
    ) -> Result<Option<Tab>, Box<Response<Body>>> {
        let budget = &self.terms.budget;
        let endpoint = match Endpoint::at(request.uri().path())
            .filter(|_| upgrades || request.method() == Method::POST)
        {
            Some(Endpoint::Unmeterable) if budget.is_set() => {
                return Err(answer(
                    StatusCode::FORBIDDEN,
                    "agentd cannot meter this endpoint, and the profile has a budget",
                )
                .into());
            }
            None | Some(Endpoint::Unmeterable) => return Ok(None),
            // On this status Codex turns to plain requests.
            Some(_) if upgrades => {
                return Err(answer(
                    StatusCode::UPGRADE_REQUIRED,
                    "agentd meters this endpoint over plain HTTP only",
                )
                .into());
            }
            Some(endpoint) => endpoint,
        };
        let turn =
            Arc::clone(&self.calls).acquire_owned().await.expect("the semaphore is never closed");
        let body = std::mem::take(request.body_mut());
        let body = decoded(request.headers_mut(), body)
            .map_err(|problem| answer(StatusCode::UNSUPPORTED_MEDIA_TYPE, &problem))?;
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
        let body = body
            .map_err(|_| {
                answer(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "agentd could not read the model call; its limit is 64 MiB",
                )
            })?
            .to_bytes();
        let (call, amended) = Call::read(endpoint, &body);

        let today = (self.terms.profile.clone(), Utc::now().date_naive());
        let spent_today =
            self.gateway.spending.lock().unwrap().get(&today).copied().unwrap_or_default();
        let (earlier, usage) =
            (self.over_budget().borrow().clone(), self.traffic.lock().unwrap().usage.clone());
        if let Some(reason) =
            earlier.or_else(|| budget.objection(&call, &self.gateway.prices, &usage, spent_today))
        {
            self.exceed(reason.clone());
            return Err(answer(
                StatusCode::FORBIDDEN,
                &format!("agentd refused the call, and stops the session: {reason}"),
            )
            .into());
        }
        request.headers_mut().remove(header::CONTENT_LENGTH);
        *request.body_mut() =
            Full::new(amended.map_or(body, Into::into)).map_err(io::Error::other).boxed_unsync();
        Ok(Some(Tab {
            passage: Arc::clone(self),
            target: target.clone(),
            call,
            meter: Meter::default(),
            is_settled: false,
            _turn: turn,
        }))
    }

    fn exceed(&self, reason: String) {
        if self.traffic.lock().unwrap().over_budget.is_none() {
            self.note(NetworkEvent::BudgetExceeded { reason });
        }
    }
}

impl Tab {
    /// Whether the reply must be read to its end even if the client leaves, to learn its cost.
    pub fn must_finish(&self) -> bool {
        !self.is_settled && self.passage.terms.budget.is_set()
    }

    /// Call this before the client gets `bytes`, so that its next call finds this one counted.
    pub fn read(&mut self, bytes: &[u8]) {
        if !self.is_settled {
            self.meter.push(bytes);
            if self.meter.reading().is_done {
                self.finish();
            }
        }
    }

    /// The reply is whole.
    pub fn finish(&mut self) {
        self.meter.finish();
        let reading = self.meter.reading();
        if self.must_finish() && reading.tokens.is_none() && !reading.has_failed {
            self.passage.exceed(format!(
                "the budget cannot be enforced: a reply from {} reported no usage",
                self.target
            ));
        }
        self.settle();
    }

    fn settle(&mut self) {
        let reading = self.meter.reading();
        let Some(tokens) =
            reading.tokens.filter(|_| !std::mem::replace(&mut self.is_settled, true))
        else {
            return;
        };
        let models = || reading.model.iter().chain(&self.call.model);
        let price = models().find_map(|model| self.passage.gateway.prices.find(model));
        self.passage.note(NetworkEvent::ModelCall {
            target: self.target.clone(),
            model: models().next().cloned(),
            tokens,
            usd: price.map(|price| price.of(tokens)),
            day: Utc::now().date_naive(),
        });
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.settle();
    }
}

//! Checks each model call against the budget before it is made, and counts it afterwards.

use std::io;
use std::sync::Arc;

use agentd_core::metering::{Bill, Budget, Call, Endpoint, Meter, Tokens};
use agentd_core::network::{NetworkEvent, Target};
use chrono::Utc;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, StatusCode, header};
use tokio::sync::OwnedSemaphorePermit;

use crate::reply::{Body, answer, decoded};
use crate::session::SessionGateway;

const MAX_REQUEST_BYTES: usize = 64 << 20;

const LARGE_REQUEST_BYTES: usize = 4 << 20;

#[derive(PartialEq)]
enum Progress {
    Sent,
    /// The server has accepted the call, so it costs something however it ends.
    Replying,
    Settled,
}

/// A call in flight. It is counted when it is done, or when it is dropped.
pub struct Tab {
    session: Arc<SessionGateway>,
    target: Target,
    call: Call,
    meter: Meter,
    request_bytes: usize,
    progress: Progress,
    large_turn: Option<OwnedSemaphorePermit>,
    _turn: OwnedSemaphorePermit,
}

impl SessionGateway {
    /// Opens a tab if `request` is a model call. The error is the answer to give instead.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        request: &mut Request<Body>,
        target: &Target,
        upgrades: bool,
    ) -> Result<Option<Tab>, Box<Response<Body>>> {
        let budget = &self.settings.budget;
        let endpoint = match self.endpoint_of(request, target, upgrades) {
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
        let unreadable = |_| {
            answer(
                StatusCode::PAYLOAD_TOO_LARGE,
                "agentd could not read the model call; its limit is 64 MiB",
            )
        };
        let (body, large_turn) = self.read_call(body).await.map_err(unreadable)?;
        let (call, body) = agentd_host::blocking(move || {
            let (call, amended) = Call::read(endpoint, &body);
            (call, amended.unwrap_or(body))
        })
        .await;

        let today = (self.settings.profile.clone(), Utc::now().date_naive());
        let spent_today =
            self.gateway.spending.lock().unwrap().get(&today).copied().unwrap_or_default();
        let (earlier, usage) =
            (self.over_budget().borrow().clone(), self.traffic.lock().unwrap().usage.clone());
        if let Some(reason) =
            earlier.or_else(|| budget.objection(&call, &self.settings.prices, &usage, spent_today))
        {
            self.exceed(reason.clone());
            return Err(answer(
                StatusCode::FORBIDDEN,
                &format!("agentd refused the call, and stops the session: {reason}"),
            )
            .into());
        }
        request.headers_mut().remove(header::CONTENT_LENGTH);
        let tab = Tab {
            session: Arc::clone(self),
            target: target.clone(),
            call,
            request_bytes: body.len(),
            meter: Meter::default(),
            progress: Progress::Sent,
            _turn: turn,
            large_turn,
        };
        *request.body_mut() = Full::from(body).map_err(io::Error::other).boxed_unsync();
        Ok(Some(tab))
    }

    /// `None` if the request costs nothing.
    fn endpoint_of(
        &self,
        request: &Request<Body>,
        target: &Target,
        upgrades: bool,
    ) -> Option<Endpoint> {
        let (path, method) = (request.uri().path(), request.method());
        let provider = self.settings.access.provider_at(target);
        if upgrades || method == Method::POST {
            return provider
                .map_or_else(|| Endpoint::at(path), |known| Endpoint::of_provider(known, path));
        }

        // Listing and deleting are free. With a body, a server may take any method for a POST.
        let orders_nothing = (method.is_safe() || method == Method::DELETE)
            && hyper::body::Body::is_end_stream(request.body());
        (provider.is_some() && !orders_nothing).then_some(Endpoint::Unmeterable)
    }

    /// A few bytes can unpack to a large body, so a session may hold only a few of those at once.
    async fn read_call(
        &self,
        mut body: Body,
    ) -> anyhow::Result<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
        let (mut bytes, mut turn) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
            anyhow::ensure!(bytes.len() <= MAX_REQUEST_BYTES);
            if bytes.len() > LARGE_REQUEST_BYTES && turn.is_none() {
                turn = Some(Arc::clone(&self.large_calls).acquire_owned().await?);
            }
        }
        Ok((bytes, turn))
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
        self.progress != Progress::Settled && self.session.settings.budget.is_set()
    }

    pub fn accepted(mut self) -> Self {
        (self.progress, self.large_turn) = (Progress::Replying, None);
        self
    }

    /// Call this before the client gets `bytes`, so that its next call finds this one counted.
    pub fn read(&mut self, bytes: &[u8]) {
        if self.progress == Progress::Replying {
            self.meter.push(bytes);
            if self.meter.reading().is_done {
                self.finish();
            }
        }
    }

    /// The reply is whole.
    pub fn finish(&mut self) {
        if self.progress != Progress::Replying {
            return;
        }
        self.meter.finish();
        let reading = self.meter.reading();
        let is_cut_off = self.meter.is_stream() && !reading.is_done;
        let estimate = reading.estimate(self.request_bytes);
        match reading.tokens {
            // Anthropic's first event has a usage, which counts next to no output.
            Some(tokens) if is_cut_off => self.charge(estimate, estimate != tokens),
            Some(tokens) => self.charge(tokens, false),
            None if is_cut_off && !reading.has_failed => self.charge(estimate, true),
            None if self.must_finish() && !reading.has_failed => {
                self.session.exceed(format!(
                    "the budget cannot be enforced: a reply from {} reported no usage",
                    self.target
                ));
            }
            None => {}
        }
        self.progress = Progress::Settled;
    }

    fn charge(&self, tokens: Tokens, estimated: bool) {
        let (reading, settings) = (self.meter.reading(), &self.session.settings);
        let Bill { tokens, usd, unpriced } =
            reading.bill(tokens, self.call.model.as_deref(), &settings.prices);
        self.session.note(NetworkEvent::ModelCall {
            target: self.target.clone(),
            model: reading.model.as_ref().or(self.call.model.as_ref()).cloned(),
            tokens,
            usd,
            day: Utc::now().date_naive(),
            estimated: estimated || (usd.is_some() && unpriced.is_some()),
        });

        if let Some(model) = unpriced
            && settings.budget.needs_prices()
        {
            self.session.exceed(Budget::lacks_price(&model));
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        if self.progress == Progress::Replying {
            self.charge(self.meter.reading().estimate(self.request_bytes), true);
        }
    }
}

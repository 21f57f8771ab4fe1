//! Sends a request with real values for its placeholders, and again if those were out of date.

use std::io;
use std::sync::Arc;

use agentd_core::network::{Target, placeholder};
use agentd_core::secret::NamedSecret;
use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode};

use crate::broker::{fill, has_placeholder};
use crate::dial::Failure;
use crate::reply::Body;
use crate::session::SessionGateway;

/// A larger body streams, so only its client can send it again.
const MOST_KEPT_BYTES: u64 = 64 << 10;

impl SessionGateway {
    /// `is_in_memory` says that the body has been read already, so keeping it costs nothing.
    pub(crate) async fn send_with_keys(
        self: &Arc<Self>,
        request: Request<Body>,
        target: &Target,
        upgrades: bool,
        is_in_memory: bool,
    ) -> Result<Response<Incoming>, Failure> {
        let values = self.values_for(request.headers(), target).await?;
        if values.is_empty() {
            return self.send(request, upgrades).await;
        }

        let (head, mut body) = request.into_parts();
        let is_small = body.size_hint().exact().is_some_and(|bytes| bytes <= MOST_KEPT_BYTES);
        let mut kept = None;
        if is_in_memory || is_small || body.is_end_stream() {
            let unread = |error| Failure::Unreachable(format!("the request broke off: {error}"));
            let bytes = body.collect().await.map_err(unread)?.to_bytes();
            body = whole(bytes.clone());
            kept = Some(bytes);
        }

        let response = self.send(self.filled(head.clone(), body, &values)?, upgrades).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }

        // A server has not acted on a request that it answers so, and some clients give up at once.
        let renewed = join_all(values.iter().map(|value| self.keys.replacement(value))).await;
        match kept {
            Some(bytes) if renewed != values => {
                drop(response);
                self.send(self.filled(head, whole(bytes), &renewed)?, upgrades).await
            }
            _ => Ok(response),
        }
    }

    /// The values of those of `target`'s credentials that the headers ask for.
    async fn values_for(
        &self,
        headers: &HeaderMap,
        target: &Target,
    ) -> Result<Vec<NamedSecret>, Failure> {
        let mut values = Vec::new();
        for name in self.settings.access.credentials_for(target) {
            if has_placeholder(headers, &placeholder(name, self.settings.session_id)) {
                values.push(self.keys.value(name).await.ok_or_else(|| {
                    Failure::Unreachable(format!(
                        "agentd cannot read the credential {name}; the daemon's log says why"
                    ))
                })?);
            }
        }
        Ok(values)
    }

    fn filled(
        &self,
        mut head: Parts,
        body: Body,
        values: &[NamedSecret],
    ) -> Result<Request<Body>, Failure> {
        for value in values {
            fill(&mut head.headers, &placeholder(&value.name, self.settings.session_id), value)
                .map_err(|problem| {
                    Failure::Unreachable(format!("agentd cannot go on: {problem}"))
                })?;
        }
        Ok(Request::from_parts(head, body))
    }
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(io::Error::other).boxed_unsync()
}

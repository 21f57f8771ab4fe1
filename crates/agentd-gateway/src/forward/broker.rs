//! Sends a request with real values for its placeholders, and again if those were out of date.

use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::network::{Access, Target, placeholder};
use agentd_core::outage::Key;
use agentd_core::secret::NamedSecret;
use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode};

use super::placeholder::{fill, has_other_key, has_placeholder};
use crate::body::{self, Body};
use crate::failure::Failure;
use crate::keys::Keys;
use crate::outbound::{HttpClient, HttpVersions};

/// A larger body streams, so only its client can send it again.
const MAX_KEPT_BYTES: u64 = 64 << 10;

pub struct SendOptions {
    pub versions: HttpVersions,
    /// The body has been read already, so keeping it costs nothing.
    pub is_in_memory: bool,
}

pub struct Broker {
    pub session_id: SessionId,
    pub access: Arc<Access>,
    pub keys: Arc<Keys>,
    pub client: HttpClient,
}

impl Broker {
    pub async fn send(
        &self,
        request: Request<Body>,
        target: &Target,
        SendOptions { versions, is_in_memory }: SendOptions,
    ) -> Result<Response<Incoming>, Failure> {
        let values = self.values_for(request.headers(), target).await?;
        if values.is_empty() {
            return self.client.send(request, versions).await;
        }

        let (head, mut body) = request.into_parts();
        let is_small = body.size_hint().exact().is_some_and(|bytes| bytes <= MAX_KEPT_BYTES);
        let mut kept = None;
        if is_in_memory || is_small || body.is_end_stream() {
            let bytes = read_whole(body).await?;
            body = body::full(bytes.clone());
            kept = Some(bytes);
        }

        let request = self.with_values(head.clone(), body, &values)?;
        let response = self.client.send(request, versions).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }

        // A server has not acted on a request that it answers so, and some clients give up at once.
        let renewed = join_all(values.iter().map(|value| self.keys.replacement(value))).await;
        match kept {
            Some(bytes) if renewed != values => {
                drop(response);
                let request = self.with_values(head, body::full(bytes), &renewed)?;
                self.client.send(request, versions).await
            }
            _ => Ok(response),
        }
    }

    /// What `request` will be made with.
    pub fn key_of(&self, request: &Request<Body>, target: &Target) -> Key {
        let credentials = self.access.credentials_for(target);
        let offered: Vec<_> =
            credentials.map(|name| (name, placeholder(name, self.session_id))).collect();
        let mut used = offered.iter().filter(|(_, text)| has_placeholder(request.headers(), text));

        match used.find(|(_, text)| !has_other_key(request, text)) {
            Some((name, _)) => Key::Brokered((*name).clone()),
            None if offered.is_empty() && !has_other_key(request, "") => Key::Needless,
            None => Key::Own,
        }
    }

    /// The values of those of `target`'s credentials that the headers ask for.
    async fn values_for(
        &self,
        headers: &HeaderMap,
        target: &Target,
    ) -> Result<Vec<NamedSecret>, Failure> {
        let mut values = Vec::new();
        for name in self.access.credentials_for(target) {
            if !has_placeholder(headers, &placeholder(name, self.session_id)) {
                continue;
            }
            let Some(value) = self.keys.value(name).await else {
                return Err(Failure::Unsent(format!(
                    "agentd cannot read the credential {name}; the daemon's log says why"
                )));
            };
            values.push(value);
        }
        Ok(values)
    }

    fn with_values(
        &self,
        mut head: Parts,
        body: Body,
        values: &[NamedSecret],
    ) -> Result<Request<Body>, Failure> {
        for value in values {
            fill(&mut head.headers, &placeholder(&value.name, self.session_id), value)
                .map_err(|error| Failure::Unsent(format!("agentd cannot go on: {error}")))?;
        }
        Ok(Request::from_parts(head, body))
    }
}

async fn read_whole(body: Body) -> Result<Bytes, Failure> {
    match body.collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) => Err(Failure::Unsent(format!("the request broke off: {error}"))),
    }
}

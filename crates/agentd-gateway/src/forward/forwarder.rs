//! Checks a request, sends it to its server, and hands the reply back.

use std::sync::Arc;

use agentd_core::network::{Access, Target};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::broker::{Broker, SendOptions};
use super::reply::{self, SILENCE_LIMIT};
use super::{denial, headers, websocket};
use crate::body::{self, Body};
use crate::budget::{Admission, MeteredCall};
use crate::failure::{Failure, error_response};
use crate::journal::Journal;
use crate::keys::Keys;
use crate::outbound::{HttpVersions, Payload, Proxies};
use crate::task_group::TaskGroup;

/// Counts a client's connection towards the session's limit, for as long as anything uses it.
pub type ConnectionPermit = Arc<OwnedSemaphorePermit>;

#[derive(Clone)]
pub struct Destination {
    pub target: Target,
    pub is_secure: bool,
    pub permit: ConnectionPermit,
}

/// A request that is ready to be sent.
struct Exchange {
    request: Request<Body>,
    destination: Destination,
    is_brokered: bool,
    /// The client's side, if it asks for a WebSocket.
    upgrade: Option<OnUpgrade>,
    call: Option<MeteredCall>,
}

pub struct Forwarder {
    pub access: Arc<Access>,
    pub admission: Arc<Admission>,
    pub broker: Broker,
    pub keys: Arc<Keys>,
    pub proxies: Arc<Proxies>,
    pub journal: Arc<Journal>,
    pub tasks: TaskGroup,
}

impl Forwarder {
    pub async fn forward(
        self: &Arc<Self>,
        mut request: Request<Incoming>,
        destination: Destination,
    ) -> Response<Body> {
        let Destination { target, is_secure, .. } = &destination;
        let is_brokered = self.access.intercepts(target);
        let is_upgrade = headers::is_websocket(request.headers());
        let upgrade = is_upgrade.then(|| hyper::upgrade::on(&mut request));
        let mut request = request.map(body::streamed);

        let mut call = None;
        if is_brokered {
            if let Err(failure) = self.check_brokered(&request, &destination) {
                return failure.into();
            }
            let key = self.broker.key_of(&request, target);
            match self.admission.admit(&mut request, target, key, is_upgrade).await {
                Ok(admitted) => call = admitted,
                Err(rejection) => return rejection.into(),
            }
        }

        if let Err(error) = headers::readdress(&mut request, target, *is_secure, is_upgrade) {
            return error_response(StatusCode::BAD_REQUEST, &error.to_string());
        }
        if !is_secure {
            self.authorize_for_proxy(&mut request, target);
        }
        if is_brokered {
            // Compression would hide what must be masked.
            let headers = request.headers_mut();
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }

        // A task of its own, because a call costs money whether or not its client waits for it.
        let exchange = Exchange { request, destination, is_brokered, upgrade, call };
        let (client, response) = oneshot::channel();
        self.tasks.spawn(self.clone().run(exchange, client));

        let unanswered = |_| error_response(StatusCode::BAD_GATEWAY, "the server gave no answer");
        response.await.unwrap_or_else(unanswered)
    }

    /// Refuses a request in which `what` names another host than its target.
    pub fn refuse_mismatch(&self, target: &Target, what: &str) -> Failure {
        self.journal.record_refused(target, format!("{what} is another host's"));
        Failure::Refused(format!(
            "agentd refused the request: {what} must be that of its target, {target}"
        ))
    }

    /// A real value is about to travel, so the request must be for that host and no other.
    fn check_brokered(
        &self,
        request: &Request<Body>,
        Destination { target, is_secure, .. }: &Destination,
    ) -> Result<(), Failure> {
        if !headers::names_only(request, target) {
            return Err(self.refuse_mismatch(target, "the Host header"));
        }

        let has_credential = self.access.credentials_for(target).next().is_some();
        if has_credential && !is_secure && !target.host.is_loopback() {
            self.journal.record_refused(target, "a credential would travel unencrypted".into());
            return Err(Failure::Refused(format!(
                "agentd refused the request: {target} has a credential, so use https"
            )));
        }
        Ok(())
    }

    fn authorize_for_proxy(&self, request: &mut Request<Body>, target: &Target) {
        if let Some(proxy) = self.proxies.find(target, Payload::PlainHttp)
            && let Some(authorization) = proxy.authorization()
        {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, authorization.clone());
        }
    }

    /// Sends the request, gives `client` the reply's head, and carries whatever follows that.
    async fn run(self: Arc<Self>, exchange: Exchange, mut client: oneshot::Sender<Response<Body>>) {
        let Exchange { request, destination, is_brokered, upgrade, call } = exchange;
        let must_finish = call.as_ref().is_some_and(MeteredCall::must_finish);
        let options = SendOptions {
            versions: if upgrade.is_some() { HttpVersions::Http1Only } else { HttpVersions::Any },
            is_in_memory: call.is_some(),
        };

        let sent = tokio::select! {
            sent = self.broker.send(request, &destination.target, options) => sent,
            () = client.closed(), if !must_finish => return,
            () = tokio::time::sleep(SILENCE_LIMIT), if must_finish => return,
        };
        let mut response = match sent {
            Ok(response) => response.map(body::streamed),
            Err(failure) => {
                if let (Some(call), Failure::Unreachable(cause)) = (&call, &failure) {
                    call.witness.lost_connection(cause.clone());
                }
                let _ = client.send(failure.into());
                return;
            }
        };
        if let Some(call) = &call
            && !response.status().is_success()
        {
            denial::inspect(&mut response, &call.witness).await;
        }

        let upgrades = match upgrade {
            Some(of_client) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                Some((of_client, hyper::upgrade::on(&mut response)))
            }
            _ => None,
        };
        headers::strip_hop_by_hop(response.headers_mut(), upgrades.is_some());
        *response.version_mut() = Version::HTTP_11;

        let masker = is_brokered.then(|| self.keys.reply_masker());
        let pump = match &masker {
            Some(masker) => reply::intercept(&mut response, call, masker),
            None => None,
        };
        let _ = client.send(response);

        if let Some((of_client, of_server)) = upgrades {
            websocket::carry(of_client, of_server, masker).await;
        } else if let Some(pump) = pump {
            pump.run().await;
        }
        drop(destination.permit);
    }
}

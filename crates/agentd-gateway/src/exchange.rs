//! One HTTP request and its reply, passed on as they stream.

use std::io;
use std::sync::Arc;

use agentd_core::network::Target;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Version};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::broker::mask_headers;
use crate::budget::Tab;
use crate::dial::{Cargo, Failure};
use crate::guarded::{BodySender, SILENCE_LIMIT, carry_upgraded, pass_on};
use crate::reply::{Body, answer, decoded};
use crate::session::SessionGateway;

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
    "http2-settings",
    "expect",
];

#[derive(Clone)]
pub struct Destination {
    pub target: Target,
    pub is_secure: bool,
    /// The connection's place among the session's, which an upgrade keeps.
    pub place: Arc<OwnedSemaphorePermit>,
}

type Refusal = Box<Response<Body>>;

impl SessionGateway {
    pub(crate) async fn exchange(
        self: Arc<Self>,
        request: Request<Incoming>,
        destination: Destination,
    ) -> Response<Body> {
        self.try_exchange(request, destination).await.unwrap_or_else(|refusal| *refusal)
    }

    pub(crate) fn disagreement(&self, target: &Target, what: &str) -> Failure {
        self.note_unconnected(target, false, &format!("{what} is another host's"));
        Failure::Refused(format!(
            "agentd refused the request: {what} must be that of its target, {target}"
        ))
    }

    async fn try_exchange(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        destination: Destination,
    ) -> Result<Response<Body>, Refusal> {
        let Destination { target, is_secure, place } = destination;
        let is_brokered = self.settings.access.intercepts(&target);
        let upgrade = is_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
        let upgrades = upgrade.is_some();
        let mut request = request.map(|body| body.map_err(io::Error::other).boxed_unsync());
        let mut tab = None;
        if is_brokered {
            self.check_brokered(&request, &target, is_secure).map_err(Response::from)?;
            tab = self.admit(&mut request, &target, upgrades).await?;
        }
        readdress(&mut request, &target, is_secure, upgrades)
            .ok_or_else(|| answer(StatusCode::BAD_REQUEST, "agentd cannot pass on this request"))?;
        if let Some(authorization) = self
            .proxy_for(&target, Cargo::PlainHttp)
            .filter(|_| !is_secure)
            .as_ref()
            .and_then(|proxy| proxy.basic_auth())
        {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, authorization.clone());
        }
        if is_brokered {
            let headers = request.headers_mut();
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }

        // A task of its own, because a call costs money whether or not its client waits for it.
        let (mut reply, replied) = oneshot::channel();
        let session = Arc::clone(&self);
        self.tasks.spawn(async move {
            let may_leave = !tab.as_ref().is_some_and(Tab::must_finish);
            let is_call = tab.is_some();
            let sent = tokio::select! {
                sent = session.send_with_keys(request, &target, upgrades, is_call) => sent,
                () = reply.closed(), if may_leave => return,
                () = tokio::time::sleep(SILENCE_LIMIT), if !may_leave => return,
            };
            let mut response = match sent {
                Ok(response) => response,
                Err(failure) => return drop(reply.send(failure.into())),
            };
            let upgraded = upgrade
                .filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
                .map(|client| (client, hyper::upgrade::on(&mut response)));
            let mut response = response.map(|body| body.map_err(io::Error::other).boxed_unsync());
            strip_hop_by_hop(response.headers_mut(), upgraded.is_some());
            *response.version_mut() = Version::HTTP_11;
            let pump = is_brokered.then(|| session.guard(&mut response, tab)).flatten();
            let _ = reply.send(response);
            let masker = session.keys.reply_masker();
            if let Some((client, server)) = upgraded {
                carry_upgraded(client, server, is_brokered.then(|| masker.wire_stream())).await;
            } else if let Some((body, sender, tab)) = pump {
                pass_on(body, sender, tab, &masker).await;
            }
            drop(place);
        });
        Ok(replied
            .await
            .unwrap_or_else(|_| answer(StatusCode::BAD_GATEWAY, "the server gave no answer")))
    }

    /// A real value is about to travel, so the request must be for that host and no other.
    fn check_brokered(
        &self,
        request: &Request<Body>,
        target: &Target,
        is_secure: bool,
    ) -> Result<(), Failure> {
        let headers = request
            .headers()
            .get_all(header::HOST)
            .iter()
            .map(|host| host.to_str().unwrap_or_default());
        let mut names = request
            .uri()
            .authority()
            .map(|authority| authority.as_str())
            .into_iter()
            .chain(headers)
            .peekable();
        // A client may leave out the port.
        if names.peek().is_none()
            || !names.all(|name| Target::parse(name, target.port).as_ref() == Ok(target))
        {
            return Err(self.disagreement(target, "the Host header"));
        }
        let has_key = self.settings.access.credentials_for(target).next().is_some();
        if has_key && !is_secure && !target.host.is_loopback() {
            self.note_unconnected(target, false, "a credential would travel unencrypted");
            return Err(Failure::Refused(format!(
                "agentd refused the request: {target} has a credential, so use https"
            )));
        }
        Ok(())
    }

    /// Masks the head of a brokered reply, and takes its body for [`pass_on`].
    fn guard(
        &self,
        response: &mut Response<Body>,
        tab: Option<Tab>,
    ) -> Option<(Body, BodySender, Option<Tab>)> {
        // The status line's own text could echo the value too.
        response.extensions_mut().clear();
        let (tab, body) = (
            tab.filter(|_| response.status().is_success()).map(Tab::accepted),
            std::mem::take(response.body_mut()),
        );
        let body = decoded(response.headers_mut(), body)
            .inspect_err(|problem| *response = answer(StatusCode::BAD_GATEWAY, problem));
        let Ok(body) = body else {
            tab.into_iter().for_each(|mut unreadable| unreadable.finish());
            return None;
        };
        mask_headers(response.headers_mut(), &self.keys.reply_masker());
        if tab.is_some() {
            // The client then learns of the end only after the call has been counted.
            response.headers_mut().remove(header::CONTENT_LENGTH);
        } else if hyper::body::Body::is_end_stream(&body) {
            return None;
        }
        let (sender, mut masked) = mpsc::channel(2);
        *response.body_mut() = StreamBody::new(futures_util::stream::poll_fn(move |context| {
            masked.poll_recv(context)
        }))
        .boxed_unsync();
        Some((body, sender, tab))
    }
}

fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn strip_hop_by_hop(headers: &mut HeaderMap, upgrades: bool) {
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','));
    for name in listed
        .map(|name| name.trim().to_owned())
        .collect::<Vec<_>>()
        .iter()
        .map(String::as_str)
        .chain(HOP_BY_HOP)
    {
        headers.remove(name);
    }
    if upgrades {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
}

/// Makes a request fit for the server, in whichever version of HTTP that speaks.
fn readdress(
    request: &mut Request<Body>,
    target: &Target,
    is_secure: bool,
    upgrades: bool,
) -> Option<()> {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let (scheme, usual_port) = if is_secure { ("https", 443) } else { ("http", 80) };
    let authority = if target.port == usual_port {
        target.host.as_str().to_owned()
    } else {
        target.to_string()
    };
    *request.uri_mut() = hyper::Uri::builder()
        .scheme(scheme)
        .authority(authority)
        .path_and_query(path)
        .build()
        .ok()?;
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    strip_hop_by_hop(headers, upgrades);
    headers.remove(header::HOST);
    // HTTP/2 may split cookies over several headers, which HTTP/1.1 forbids.
    let cookies: Vec<&[u8]> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        headers.insert(header::COOKIE, HeaderValue::from_bytes(&cookies.join(&b"; "[..])).ok()?);
    }
    // TRACE asks for the headers back, with whatever the gateway has added.
    (![Method::CONNECT, Method::TRACE].contains(request.method())).then_some(())
}

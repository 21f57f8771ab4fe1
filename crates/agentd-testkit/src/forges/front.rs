//! A proxy before a forge. It lists the requests that pass, and spoils those that a test chooses.

use std::io;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection ends with no answer.
    Down,
    ServerError,
    /// A sign-in page, with the status 200.
    Html,
    /// JSON of another shape, with the status 200.
    WrongJson,
    /// 429, with this `Retry-After`.
    RateLimit {
        seconds: u64,
    },
    /// This status, with a message in JSON.
    Status(u16),
    /// The request takes effect, and only the first half of the answer comes.
    Truncated,
    /// The request takes effect, and no answer comes.
    LostAnswer,
    /// The request waits for [`Front::drop_held`], and never takes effect.
    HoldBefore,
    /// The request takes effect, and then waits for [`Front::drop_held`].
    HoldAfter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Asked {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub body: Bytes,
}

impl Asked {
    pub fn is_for_api(&self) -> bool {
        self.target.starts_with("/api/")
    }

    /// On every forge, a look first lists the issues.
    pub fn begins_a_look(&self) -> bool {
        self.target.contains("/issues?")
    }

    /// A push is one too. Fetches and GraphQL queries are posted, but change nothing.
    pub fn is_write(&self) -> bool {
        let only_reads = ["/git-upload-pack", "/graphql"];
        self.method != Method::GET && !only_reads.iter().any(|end| self.target.ends_with(end))
    }
}

type Rule = Box<dyn FnMut(&Asked) -> Option<Fault> + Send>;

#[derive(Default)]
struct Shared {
    asked: Mutex<Vec<Asked>>,
    rule: Mutex<Option<Rule>>,
    is_holding: watch::Sender<bool>,
}

pub struct Front {
    /// Such as `http://127.0.0.1:8000`.
    pub url: String,
    shared: Arc<Shared>,
    _server: Server,
}

impl Front {
    pub(super) fn start(forge_port: u16) -> Self {
        let shared = Arc::<Shared>::default();
        let for_requests = Arc::clone(&shared);
        let routes = Router::new()
            .fallback(async move |request| answer(&for_requests, forge_port, request).await);
        let server = Server::start(routes, None);
        Self { url: format!("http://127.0.0.1:{}", server.port), shared, _server: server }
    }

    /// The requests to the API so far, spoilt or not.
    pub fn requests(&self) -> Vec<Asked> {
        let asked = self.shared.asked.lock().unwrap();
        asked.iter().filter(|it| it.is_for_api()).cloned().collect()
    }

    /// The same, for each look.
    pub fn looks(&self) -> Vec<Vec<Asked>> {
        let requests = self.requests();
        let looks = requests.chunk_by(|_, next| !next.begins_a_look());
        looks.map(<[Asked]>::to_vec).collect()
    }

    /// From now on `rule` decides on each request, git's too.
    pub fn spoil(&self, rule: impl FnMut(&Asked) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Some(Box::new(rule));
    }

    pub fn spoil_api(&self, fault: Fault) {
        self.spoil(move |asked| asked.is_for_api().then_some(fault));
    }

    pub fn mend(&self) {
        self.spoil(|_| None);
    }

    pub fn is_holding(&self) -> bool {
        *self.shared.is_holding.borrow()
    }

    /// Ends the held requests' connections, with no answer.
    pub fn drop_held(&self) {
        self.shared.is_holding.send_replace(false);
    }
}

async fn answer(shared: &Shared, forge_port: u16, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return no_answer() };
    let asked = Asked { method: head.method.clone(), target: head.uri.to_string(), body };
    let fault = shared.rule.lock().unwrap().as_mut().and_then(|rule| rule(&asked));
    let request = Request::from_parts(head, Body::from(asked.body.clone()));
    shared.asked.lock().unwrap().push(asked);

    let forwarded = async { forward(forge_port, request).await.unwrap_or_else(|_| no_answer()) };
    let Some(fault) = fault else { return forwarded.await };
    match fault {
        Fault::Down => no_answer(),
        Fault::ServerError => refusal(500),
        Fault::Status(status) => refusal(status),
        Fault::RateLimit { seconds } => {
            ([(header::RETRY_AFTER, seconds.to_string())], refusal(429)).into_response()
        }
        Fault::Html => Html("<html><body>Sign in to this network</body></html>").into_response(),
        Fault::WrongJson => axum::Json(serde_json::json!({ "id": [7] })).into_response(),
        Fault::Truncated => first_half(forwarded.await).await,
        Fault::LostAnswer => {
            forwarded.await;
            no_answer()
        }
        Fault::HoldBefore => hold(shared).await,
        Fault::HoldAfter => {
            forwarded.await;
            hold(shared).await
        }
    }
}

/// The forge has done all of its work when this returns.
async fn forward(port: u16, request: Request) -> Result<Response, axum::BoxError> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);

    let (mut head, body) = sender.send_request(request).await?.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await?;
    head.headers.remove(header::TRANSFER_ENCODING);
    Ok(Response::from_parts(head, body.into()))
}

async fn hold(shared: &Shared) -> Response {
    shared.is_holding.send_replace(true);
    let _ = shared.is_holding.subscribe().wait_for(|is_holding| !is_holding).await;
    no_answer()
}

async fn first_half(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, body.slice(..body.len() / 2).into())
}

fn refusal(status: u16) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    (status, axum::Json(serde_json::json!({ "message": status.to_string() }))).into_response()
}

/// A body that fails at once makes the server close the connection before it has sent the head.
fn no_answer() -> Response {
    let failure = Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted));
    Body::from_stream(futures_util::stream::iter([failure])).into_response()
}

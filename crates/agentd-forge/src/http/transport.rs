//! Sends a request, and decides where the token may go.

use std::error::Error as _;
use std::time::{Duration, Instant};

use agentd_core::forge::Kind;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue, IF_NONE_MATCH, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::failure::Failures;
use super::reply::Reply;
use crate::error::{Error, Result};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
const MAX_REPLY_MIB: usize = 64;

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub body: Option<Value>,
    pub etag: Option<HeaderValue>,
    /// Whether to follow a redirect to another origin, which gets no token.
    pub may_leave: bool,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, body: None, etag: None, may_leave: false }
    }
}

pub struct Transport {
    /// Made on first use, because that reads the machine's certificates.
    http: OnceCell<reqwest::Client>,
    api: Url,
    authorization: HeaderValue,
    failures: Failures,
}

impl Transport {
    pub fn new(api: Url, failures: Failures) -> Result<Self> {
        let bearer = format!("Bearer {}", failures.token.expose().trim());
        let mut authorization = HeaderValue::try_from(bearer).map_err(|_| {
            Error::ShutOut("the repository's token is not one line of text; save it anew".into())
        })?;
        authorization.set_sensitive(true);
        Ok(Self { http: OnceCell::new(), api, authorization, failures })
    }

    pub fn is_home(&self, url: &Url) -> bool {
        url.origin() == self.api.origin()
    }

    pub async fn exchange(&self, request: &Request) -> Result<Reply> {
        let start = Instant::now();
        let response = self.open(request).await?;
        let took = start.elapsed();
        Ok(Reply { took, ..self.read(request, response).await? })
    }

    /// Follows redirects, and leaves the body unread.
    pub async fn open(&self, request: &Request) -> Result<Response> {
        let mut url = request.url.clone();
        let mut has_left = false;

        for _ in 0..=MAX_REDIRECTS {
            has_left |= !self.is_home(&url);
            let is_as_safe = url.scheme() == "https" || url.scheme() == self.api.scheme();
            if has_left && !(request.may_leave && is_as_safe) {
                return Err(self.failures.away(&format!(
                    "redirects to {}, which gets no token; if it has moved there, change the \
                     profile's repo or api_url",
                    url.origin().ascii_serialization()
                )));
            }

            let response = self.send(request, url, !has_left).await?;
            match redirect(&request.method, &response) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(self.failures.away("redirects in a circle; check the profile's repo and api_url"))
    }

    pub async fn read(&self, request: &Request, mut response: Response) -> Result<Reply> {
        let asked = format!("{} {}", request.method, request.url.path());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_MIB << 20 {
                return Err(self.failures.away(&format!(
                    "answered {asked} with over {MAX_REPLY_MIB} MiB; delete what is that large"
                )));
            }
        }
        body.shrink_to_fit();

        Ok(Reply {
            request: asked,
            status: response.status(),
            was_redirected: *response.url() != request.url,
            headers: std::mem::take(response.headers_mut()),
            body: body.into(),
            took: Duration::ZERO,
        })
    }

    pub fn broken(&self, error: reqwest::Error) -> Error {
        // A blob store's address is a credential.
        let error = error.without_url();
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let cause = causes.last().map_or_else(|| error.to_string(), ToString::to_string);
        self.failures.away(&format!(
            "at {} gives no answer ({cause}); if that lasts, check the network and the forge",
            self.api.origin().ascii_serialization()
        ))
    }

    async fn send(&self, request: &Request, url: Url, with_token: bool) -> Result<Response> {
        let http = self.http.get_or_try_init(async || self.build()).await?;
        let mut builder = http.request(request.method.clone(), url);
        if with_token {
            let accept = match self.failures.kind {
                Kind::GitHub => "application/vnd.github+json",
                Kind::Gitea | Kind::GitLab => "application/json",
            };
            builder = builder.header(AUTHORIZATION, &self.authorization).header(ACCEPT, accept);
        }
        if let Some(etag) = &request.etag {
            builder = builder.header(IF_NONE_MATCH, etag);
        }
        if let Some(body) = &request.body {
            builder = builder.json(body);
        }
        builder.send().await.map_err(|error| self.broken(error))
    }

    fn build(&self) -> Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("agentd/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_PATIENCE)
            .timeout(PATIENCE);
        if self.api.scheme() == "http" {
            // A proxy would see the token, and certificates are of no use.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        builder.build().map_err(|error| self.broken(error))
    }
}

/// A write is repeated as it is, since forges answer 301 to one when a repository is renamed.
fn redirect(method: &Method, response: &Response) -> Option<Url> {
    let status = response.status();
    let follows = matches!(status.as_u16(), 301 | 302 | 307 | 308)
        || (status == StatusCode::SEE_OTHER && method == Method::GET);
    let location = response.headers().get(LOCATION).filter(|_| follows)?;
    response.url().join(location.to_str().ok()?).ok()
}

//! The token, and the checks before every request. There is no cookie, because a browser would
//! send that to every port of the host.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agentd_core::web::{Provenance, is_same_secret};
use agentd_host::file;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use super::{Web, header};
use crate::api::{ApiError, Shared};
use crate::metrics::Refused;

const TOKEN_BYTES: usize = 32;

pub struct Token {
    path: PathBuf,
    value: watch::Sender<String>,
    /// Apart from the value, so that no request waits for the disk.
    writing: Mutex<()>,
}

impl Token {
    /// A file that holds anything but a whole token must not become an easy one.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let stored = file::optional(std::fs::read(&path))?
            .and_then(|text| hex::decode(text.trim_ascii()).ok());
        let token = Self { path, value: watch::Sender::default(), writing: Mutex::default() };
        match stored.filter(|bytes| bytes.len() == TOKEN_BYTES) {
            Some(bytes) => token.store(&bytes)?,
            None => token.replace()?,
        }
        Ok(token)
    }

    /// It blocks.
    pub fn replace(&self) -> io::Result<()> {
        let mut bytes = [0; TOKEN_BYTES];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        self.store(&bytes)
    }

    fn store(&self, bytes: &[u8]) -> io::Result<()> {
        let _turn = self.writing.lock().unwrap();
        let value = hex::encode(bytes);
        file::replace_durably(&self.path, 0o600, value.as_bytes())?;
        self.value.send_replace(value);
        Ok(())
    }

    pub fn expose(&self) -> String {
        self.value.borrow().clone()
    }

    pub fn replaced(&self) -> impl Future<Output = ()> + use<> {
        let mut value = self.value.subscribe();
        async move { drop(value.changed().await) }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn provenance(headers: &HeaderMap) -> Provenance<'_> {
    Provenance {
        host: header(headers, "host").unwrap_or_default(),
        origin: header(headers, "origin"),
        fetch_site: header(headers, "sec-fetch-site"),
    }
}

pub async fn require_own_name(
    State(web): State<Arc<Web>>,
    request: Request,
    next: Next,
) -> Response {
    // Prometheus scrapes by any name, and still needs the token.
    if request.uri().path() != "/metrics"
        && !web.site.answers_to(provenance(request.headers()).host)
    {
        let problem =
            "agentd does not answer to this name; use its address, or set public_url in [daemon]";
        return ApiError::new(StatusCode::FORBIDDEN, problem).into_response();
    }
    next.run(request).await
}

pub async fn require_token(
    State(daemon): Shared,
    Extension(web): Extension<Arc<Web>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let is_known = bearer(headers)
        .is_some_and(|given| is_same_secret(given.as_bytes(), web.token.expose().as_bytes()));
    if !is_known {
        daemon.metrics.refused(Refused::Login);
        let error =
            ApiError::new(StatusCode::UNAUTHORIZED, "this needs the token; agentd web prints it");
        ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
    } else if web.site.is_foreign(provenance(headers)) {
        let problem = "the request is not from the dashboard's own page; behind a proxy, set public_url in [daemon]";
        ApiError::new(StatusCode::FORBIDDEN, problem).into_response()
    } else {
        next.run(request).await
    }
}

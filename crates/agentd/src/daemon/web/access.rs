//! The token, the login's cookie, and the checks before every request.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::web::{Provenance, is_same_secret, reading_pass};
use agentd_host::file;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use super::{Web, header};
use crate::daemon::api::{ApiError, Describe, Shared};
use crate::daemon::metrics::Refused;

const TOKEN_BYTES: usize = 32;
const COOKIE_SECONDS: u32 = 30 * 86_400;

pub struct Token {
    path: PathBuf,
    value: watch::Sender<String>,
}

impl Token {
    /// A file that holds anything but a whole token must not become an easy one.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let stored = file::optional(std::fs::read(&path))?
            .and_then(|text| hex::decode(text.trim_ascii()).ok());
        let token = Self { path, value: watch::Sender::default() };
        match stored.filter(|bytes| bytes.len() == TOKEN_BYTES) {
            Some(bytes) => token.store(&bytes)?,
            None => token.replace()?,
        }
        Ok(token)
    }

    pub fn replace(&self) -> io::Result<()> {
        let mut bytes = [0; TOKEN_BYTES];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        self.store(&bytes)
    }

    fn store(&self, bytes: &[u8]) -> io::Result<()> {
        let (value, mut stored) = (hex::encode(bytes), Ok(()));
        self.value.send_if_modified(|current| {
            stored = file::replace_durably(&self.path, 0o600, value.as_bytes());
            stored.as_ref().map(|()| *current = value).is_ok()
        });
        stored
    }

    pub fn expose(&self) -> String {
        self.value.borrow().clone()
    }

    pub fn replaced(&self) -> impl Future<Output = ()> + use<> {
        let mut value = self.value.subscribe();
        async move { drop(value.changed().await) }
    }
}

/// A browser keeps one set of cookies for all the ports of a host.
fn cookie_name(web: &Web) -> String {
    format!("agentd-{}", web.site.listens_at.port())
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
    let (headers, token, name) = (request.headers(), web.token.expose(), cookie_name(&web));
    let is = |given: &str, secret: &str| is_same_secret(given.trim().as_bytes(), secret.as_bytes());
    let bearer = header(headers, "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let lists = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|value| str::from_utf8(value.as_bytes()).ok());
    let cookies =
        lists.flat_map(|list| list.split(';')).filter_map(|pair| pair.trim().split_once('='));
    let is_known = match bearer {
        Some((_, given)) => is(given, &token),
        None => {
            request.method().is_safe()
                && cookies
                    .filter(|(key, _)| *key == name)
                    .any(|(_, given)| is(given, &reading_pass(&token)))
        }
    };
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

pub struct SetCookie(String);

impl IntoResponse for SetCookie {
    fn into_response(self) -> Response {
        (StatusCode::NO_CONTENT, [(header::SET_COOKIE, self.0)]).into_response()
    }
}

impl Describe for SetCookie {
    fn describe(operation: &mut serde_json::Value, _: &mut schemars::SchemaGenerator) {
        operation["responses"]["204"] = serde_json::json!({ "description": "Done" });
    }
}

fn with_cookie(web: &Web, headers: &HeaderMap, value: &str, seconds: u32) -> SetCookie {
    let is_secure = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
    // Without a path, it goes only to the API's folder, wherever a proxy has put that.
    SetCookie(format!(
        "{}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict{}",
        cookie_name(web),
        if is_secure { "; Secure" } else { "" }
    ))
}

pub async fn log_in(Extension(web): Extension<Arc<Web>>, headers: HeaderMap) -> SetCookie {
    with_cookie(&web, &headers, &reading_pass(&web.token.expose()), COOKIE_SECONDS)
}

pub async fn log_out(Extension(web): Extension<Arc<Web>>, headers: HeaderMap) -> SetCookie {
    with_cookie(&web, &headers, "", 0)
}

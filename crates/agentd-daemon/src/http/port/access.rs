//! The checks before every request. There is no cookie, because a browser would
//! send that to every port of the host.

use std::sync::Arc;

use agentd_core::web::{Provenance, is_same_secret};
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::listener::Port;
use crate::http::replies::ApiError;
use crate::http::requests::header;
use crate::http::state::Part;
use crate::metrics::{Metrics, Refused};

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

pub async fn require_own_name(State(port): Part<Port>, request: Request, next: Next) -> Response {
    // Prometheus scrapes by any name, and still needs the token.
    if request.uri().path() != "/metrics"
        && !port.site.answers_to(provenance(request.headers()).host)
    {
        let problem =
            "agentd does not answer to this name; use its address, or set public_url in [daemon]";
        return ApiError::new(StatusCode::FORBIDDEN, problem).into_response();
    }
    next.run(request).await
}

pub async fn require_token(
    State(metrics): Part<Metrics>,
    Extension(port): Extension<Arc<Port>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let is_known = bearer(headers)
        .is_some_and(|given| is_same_secret(given.as_bytes(), port.token.expose().as_bytes()));
    if !is_known {
        metrics.refused(Refused::Login);
        let error =
            ApiError::new(StatusCode::UNAUTHORIZED, "this needs the token; agentd web prints it");
        ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
    } else if port.site.is_foreign(provenance(headers)) {
        let problem = "the request is not from the dashboard's own page; behind a proxy, set public_url in [daemon]";
        ApiError::new(StatusCode::FORBIDDEN, problem).into_response()
    } else {
        next.run(request).await
    }
}

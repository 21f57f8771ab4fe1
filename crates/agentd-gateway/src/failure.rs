//! The answers that the gateway gives in a server's place.

use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};

use crate::body::{self, Body};

/// Why a session does not get through to a server. The text is for the session.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    /// The request could not be sent, through no fault of the server's.
    #[error("{0}")]
    Unsent(String),
}

impl From<Failure> for Response<Body> {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::Refused(_) => StatusCode::FORBIDDEN,
            Failure::Unreachable(_) | Failure::Unsent(_) => StatusCode::BAD_GATEWAY,
        };
        let mut response = error_response(status, &failure.to_string());

        // Of a failed CONNECT, many tools show only the status line.
        let usual_reason = status.canonical_reason().unwrap_or_default();
        if let Ok(reason) = ReasonPhrase::try_from(format!("{usual_reason} ({failure})")) {
            response.extensions_mut().insert(reason);
        }
        response
    }
}

pub fn error_response(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(body::full(format!("{text}\n")));
    *response.status_mut() = status;

    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    if status.is_client_error() {
        forbid_retry(headers);
    }
    response
}

/// Without this, Anthropic's and OpenAI's clients try again for minutes.
pub fn forbid_retry(headers: &mut HeaderMap) {
    headers.insert("x-should-retry", HeaderValue::from_static("false"));
}

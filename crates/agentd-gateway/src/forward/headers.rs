//! What a proxy must check and change in the head of a message.

use agentd_core::network::Target;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Method, Request, Uri, Version};

use crate::body::Body;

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

#[derive(Debug, thiserror::Error)]
#[error("agentd cannot pass on this request")]
pub struct Unforwardable;

pub fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Whether the request names `target`, in its URI or its `Host` headers, and no other host.
pub fn names_only(request: &Request<Body>, target: &Target) -> bool {
    let in_uri = request.uri().authority().map(|authority| authority.as_str());
    let in_headers = request.headers().get_all(header::HOST).iter();
    let in_headers = in_headers.map(|host| host.to_str().unwrap_or_default());
    let mut names = in_uri.into_iter().chain(in_headers).peekable();

    // A client may leave out the port.
    let is_target = |name| Target::parse(name, target.port).as_ref() == Ok(target);
    names.peek().is_some() && names.all(is_target)
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap, is_upgrade: bool) {
    let listed: Vec<String> = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(|name| name.trim().to_owned())
        .collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }

    if is_upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
}

/// Makes a request fit for the server, in whichever version of HTTP that speaks.
pub fn readdress(
    request: &mut Request<Body>,
    target: &Target,
    is_secure: bool,
    is_upgrade: bool,
) -> Result<(), Unforwardable> {
    // TRACE asks for the headers back, with whatever the gateway has added.
    if [Method::CONNECT, Method::TRACE].contains(request.method()) {
        return Err(Unforwardable);
    }

    *request.uri_mut() = absolute_uri(request.uri(), target, is_secure)?;
    *request.version_mut() = Version::HTTP_11;

    let headers = request.headers_mut();
    strip_hop_by_hop(headers, is_upgrade);
    headers.remove(header::HOST);
    join_cookies(headers)
}

fn absolute_uri(uri: &Uri, target: &Target, is_secure: bool) -> Result<Uri, Unforwardable> {
    let (scheme, usual_port) = if is_secure { ("https", 443) } else { ("http", 80) };
    let authority = if target.port == usual_port {
        target.host.as_str().to_owned()
    } else {
        target.to_string()
    };
    let path = uri.path_and_query().map_or("/", |path| path.as_str());

    let absolute = Uri::builder().scheme(scheme).authority(authority).path_and_query(path);
    absolute.build().map_err(|_| Unforwardable)
}

/// HTTP/2 may split cookies over several headers, which HTTP/1.1 forbids.
fn join_cookies(headers: &mut HeaderMap) -> Result<(), Unforwardable> {
    let cookies: Vec<&[u8]> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = cookies.join("; ".as_bytes());
        let joined = HeaderValue::from_bytes(&joined).map_err(|_| Unforwardable)?;
        headers.insert(header::COOKIE, joined);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(method: Method, uri: &str, headers: &[(&str, &str)]) -> Request<Body> {
        let mut request = Request::builder().method(method).uri(uri);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        request.body(Body::default()).unwrap()
    }

    fn target() -> Target {
        "a.test:443".parse().unwrap()
    }

    #[test]
    fn a_request_must_name_its_target_and_no_other_host() {
        let passes = |uri, headers| names_only(&request(Method::GET, uri, headers), &target());

        assert!(passes("/", &[("host", "A.test")]));
        assert!(passes("https://a.test:443/", &[]));
        assert!(!passes("/", &[]));
        assert!(!passes("/", &[("host", "a.test"), ("host", "b.test")]));
        assert!(!passes("https://b.test/", &[("host", "a.test")]));
    }

    #[test]
    fn a_readdressed_request_keeps_only_what_is_for_the_server() {
        let headers = [
            ("host", "a.test"),
            ("connection", "close, x-hop"),
            ("x-hop", "1"),
            ("cookie", "a=1"),
            ("cookie", "b=2"),
        ];
        let mut request = request(Method::GET, "/path?query", &headers);

        readdress(&mut request, &target(), true, false).unwrap();

        assert_eq!(request.uri(), "https://a.test/path?query");
        assert_eq!(request.headers()["cookie"], "a=1; b=2");
        assert_eq!(request.headers().len(), 1);
    }

    #[test]
    fn trace_is_not_passed_on() {
        assert!(readdress(&mut request(Method::TRACE, "/", &[]), &target(), true, false).is_err());
    }
}

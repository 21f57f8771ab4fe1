//! Puts real values into requests, and keeps them out of replies.

use agentd_core::mask::Masker;
use agentd_core::names::VariableName;
use agentd_core::secret::NamedSecret;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Request};

/// With more before it, a server's cut-off echo could show the start of a value, which no mask
/// knows.
const MAX_BYTES_BEFORE: usize = 100;

/// Where providers look for a key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

#[derive(Debug, thiserror::Error)]
#[error("the credential {0} has a character that a header cannot hold")]
pub struct InvalidValue(VariableName);

/// Servers store these headers or send them back reworded, and none takes a key in them.
fn may_hold_a_key(field: &str) -> bool {
    let starts = [
        "content-",
        "accept",
        "access-control-",
        "if-",
        "sec-websocket-key",
        "origin",
        "referer",
        "user-agent",
        "range",
        "idempotency-key",
    ];
    !starts.iter().any(|start| field.starts_with(start))
        && !field.contains("-meta-")
        && !field.ends_with("request-id")
}

/// The text of a header, if `placeholder` stands where it may be replaced.
struct Slot {
    text: String,
    /// Whether the text was inside Basic auth.
    is_encoded: bool,
}

impl Slot {
    fn find(field: &HeaderName, header: &HeaderValue, placeholder: &str) -> Option<Self> {
        let text = header.to_str().ok()?;
        let decoded = decode_basic_auth(text);

        let bytes_before = decoded.as_deref().unwrap_or(text).find(placeholder)?;
        if bytes_before > MAX_BYTES_BEFORE || !may_hold_a_key(field.as_str()) {
            return None;
        }
        Some(Self { is_encoded: decoded.is_some(), text: decoded.unwrap_or_else(|| text.into()) })
    }
}

fn decode_basic_auth(header: &str) -> Option<String> {
    let (scheme, encoded) = header.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }

    let pair = STANDARD.decode(encoded.trim()).ok()?;
    String::from_utf8(pair).ok()
}

/// Whether [`fill`] would replace anything.
pub fn has_placeholder(headers: &HeaderMap, placeholder: &str) -> bool {
    headers.iter().any(|(field, header)| Slot::find(field, header, placeholder).is_some())
}

/// Whether a provider could find any key but `placeholder` in `request`.
pub fn has_other_key<B>(request: &Request<B>, placeholder: &str) -> bool {
    let is_other = |header: &HeaderValue| {
        let text = String::from_utf8_lossy(header.as_bytes());
        let mut words = text.split_whitespace();
        words.any(|word| word != placeholder && !word.eq_ignore_ascii_case("bearer"))
    };
    let mut headers = KEY_HEADERS.iter().flat_map(|name| request.headers().get_all(*name));

    let query = request.uri().query().unwrap_or_default().to_lowercase();
    let may_be_in_query = ["key=", "token=", "%"].iter().any(|sign| query.contains(sign));
    may_be_in_query || headers.any(is_other)
}

/// Replaces `placeholder` in the headers, inside Basic auth too.
pub fn fill(
    headers: &mut HeaderMap,
    placeholder: &str,
    secret: &NamedSecret,
) -> Result<(), InvalidValue> {
    for (field, header) in headers.iter_mut() {
        let Some(Slot { text, is_encoded }) = Slot::find(field, header, placeholder) else {
            continue;
        };
        let filled = text.replace(placeholder, secret.value.expose().trim());
        let filled = if is_encoded { format!("Basic {}", STANDARD.encode(filled)) } else { filled };

        *header = HeaderValue::try_from(filled).map_err(|_| InvalidValue(secret.name.clone()))?;
        header.set_sensitive(true);
    }
    Ok(())
}

pub fn mask_headers(headers: &mut HeaderMap, masker: &Masker) {
    // Some servers copy a value into a header's name.
    let reveals = |name: &&HeaderName| masker.text(name.as_str()) != name.as_str();
    let revealing: Vec<HeaderName> = headers.keys().filter(reveals).cloned().collect();
    for name in revealing {
        headers.remove(name);
    }

    for header in headers.values_mut() {
        let mut stream = masker.wire_stream();
        let masked = [stream.push(header.as_bytes()), stream.finish()].concat();
        *header = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
    }
}

#[cfg(test)]
mod tests {
    use agentd_core::secret::Secret;

    use super::*;

    fn secret() -> NamedSecret {
        NamedSecret {
            name: "KEY".parse().unwrap(),
            value: Secret::new("Real-Value".into()).unwrap(),
        }
    }

    fn values(headers: &HeaderMap) -> Vec<&str> {
        headers.values().map(|value| value.to_str().unwrap()).collect()
    }

    #[test]
    fn only_the_named_placeholder_is_filled_also_inside_basic_auth() {
        let basic = |password: &str| format!("Basic {}", STANDARD.encode(format!("me:{password}")));
        let mut headers = HeaderMap::new();
        for value in ["Bearer <key>", &basic("<key>"), "<other>"] {
            headers.append("x", value.parse().unwrap());
        }
        fill(&mut headers, "<key>", &secret()).unwrap();
        assert_eq!(values(&headers), ["Bearer Real-Value", &basic("Real-Value"), "<other>"]);

        headers.insert("x-real-value", "echoed".parse().unwrap());
        mask_headers(&mut headers, &Masker::new(&[secret()]));
        assert_eq!(
            values(&headers),
            ["Bearer **********", "Basic bWU6*************Q==", "<other>"]
        );
    }

    #[test]
    fn a_key_beside_the_placeholder_is_found() {
        let has_other = |path: &str, key: &str| {
            let request = Request::post(path).header("authorization", "Bearer <key>");
            has_other_key(&request.header("x-api-key", key).body(()).unwrap(), "<key>")
        };
        assert!(!has_other("/v1/messages?beta=true", ""));
        assert!(!has_other("/v1/messages", "<key>"));
        assert!(has_other("/v1/messages", "mine"));
        assert!(has_other("/v1/messages", "mine,<key>"));
        assert!(has_other("/v1/messages?key=mine", ""));
    }

    #[test]
    fn a_header_that_servers_store_is_not_filled() {
        let mut headers = HeaderMap::new();
        headers.insert("content-type", "<key>".parse().unwrap());
        assert!(!has_placeholder(&headers, "<key>"));

        fill(&mut headers, "<key>", &secret()).unwrap();
        assert_eq!(values(&headers), ["<key>"]);
    }
}

//! Puts real values into requests, and keeps them out of replies.

use std::collections::BTreeMap;

use agentd_core::mask::{MaskedStream, Masker};
use agentd_core::names::{SessionId, VariableName};
use agentd_core::network::placeholder;
use agentd_core::secret::NamedSecret;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::HeaderValue;

/// With more before it, a server's cut-off echo could show the start of a value, which no mask
/// knows.
const MOST_BYTES_BEFORE: usize = 100;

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

pub struct Broker {
    session_id: SessionId,
    values: BTreeMap<VariableName, Result<NamedSecret, String>>,
    masker: Masker,
}

impl Broker {
    pub fn new(
        session_id: SessionId,
        values: BTreeMap<VariableName, Result<NamedSecret, String>>,
    ) -> Self {
        let masker = Masker::new(&values.values().flatten().cloned().collect::<Vec<_>>());
        Self { session_id, values, masker }
    }

    pub fn secrets(&self) -> Vec<NamedSecret> {
        self.values.values().flatten().cloned().collect()
    }

    /// Replaces the placeholder of `name` in the headers, inside Basic auth too.
    pub fn fill(&self, name: &VariableName, headers: &mut HeaderMap) -> Result<(), String> {
        let placeholder = placeholder(name, self.session_id);
        for (_, header) in headers.iter_mut().filter(|(field, _)| may_hold_a_key(field.as_str())) {
            let Ok(text) = header.to_str() else { continue };
            let basic =
                text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
            let pair = basic.and_then(|(_, encoded)| {
                String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()
            });
            let plain = pair.as_deref().unwrap_or(text);
            if plain.find(&placeholder).is_none_or(|before| before > MOST_BYTES_BEFORE) {
                continue;
            }
            let secret = self
                .values
                .get(name)
                .ok_or("the credential is no longer in the config")?
                .as_ref()?;
            let filled = plain.replace(&placeholder, secret.value.expose().trim());
            let filled =
                if pair.is_some() { format!("Basic {}", STANDARD.encode(filled)) } else { filled };
            *header = HeaderValue::try_from(filled).map_err(|_| {
                format!("the credential {name} has a character that a header cannot hold")
            })?;
            header.set_sensitive(true);
        }
        Ok(())
    }

    pub fn mask_headers(&self, headers: &mut HeaderMap) {
        // Some servers copy a value into a header's name, where it has lost its case.
        let secrets = self.secrets();
        let reveals = |name: &str| {
            secrets.iter().any(|secret| name.contains(&secret.value.expose().to_lowercase()))
        };
        for name in
            headers.keys().filter(|name| reveals(name.as_str())).cloned().collect::<Vec<_>>()
        {
            headers.remove(name);
        }
        for header in headers.values_mut() {
            let mut stream = self.stream();
            let masked = [stream.push(header.as_bytes()), stream.finish()].concat();
            *header = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
        }
    }

    pub fn stream(&self) -> MaskedStream {
        self.masker.wire_stream()
    }
}

#[cfg(test)]
mod tests {
    use agentd_core::secret::Secret;

    use super::*;

    #[test]
    fn only_the_named_placeholder_is_filled_also_inside_basic_auth() {
        let (id, [key, other]) =
            (SessionId::nil(), ["KEY", "KEY_2"].map(|name| name.parse::<VariableName>().unwrap()));
        let secret =
            NamedSecret { name: key.clone(), value: Secret::new("real-value".into()).unwrap() };
        let broker = Broker::new(
            id,
            [(key.clone(), Ok(secret)), (other.clone(), Err("unreadable".into()))].into(),
        );
        let basic = |password: &str| format!("Basic {}", STANDARD.encode(format!("me:{password}")));
        let mut headers = HeaderMap::new();
        for value in [
            format!("Bearer {}", placeholder(&key, id)),
            basic(&placeholder(&key, id)),
            placeholder(&other, id),
        ] {
            headers.append("x", value.parse().unwrap());
        }
        broker.fill(&key, &mut headers).unwrap();
        let values = |headers: &HeaderMap| {
            headers.values().map(|value| value.to_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(
            values(&headers),
            ["Bearer real-value".into(), basic("real-value"), placeholder(&other, id)]
        );
        assert_eq!(broker.fill(&other, &mut headers), Err("unreadable".into()));
        let mut stored = HeaderMap::new();
        stored.insert("content-type", placeholder(&key, id).parse().unwrap());
        broker.fill(&key, &mut stored).unwrap();
        assert_eq!(values(&stored), [placeholder(&key, id)]);
        broker.mask_headers(&mut headers);
        assert_eq!(values(&headers)[..2], ["Bearer **********", "Basic bWU6*************Q=="]);
    }
}

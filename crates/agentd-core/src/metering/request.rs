//! Reads the body of a request for inference.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::endpoint::Endpoint;

/// Longer `stream_options` are replaced, and not parsed.
const MAX_OPTIONS_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub model: Option<String>,
    pub is_background: bool,
}

#[derive(Default, Deserialize)]
struct Fields<'a> {
    model: Option<String>,
    #[serde(borrow)]
    background: Option<&'a RawValue>,
    stream: Option<&'a RawValue>,
    /// Without the function, `null` would look like no field at all.
    #[serde(default, deserialize_with = "present")]
    stream_options: Option<&'a RawValue>,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl Call {
    /// Reads a request's body. If the reply would not report usage, also returns one that asks for
    /// it.
    pub fn read(endpoint: Endpoint, body: &[u8]) -> (Self, Option<Vec<u8>>) {
        // serde would take an array for the fields too.
        let is_object = body.trim_ascii_start().starts_with(b"{");
        let fields: Fields = if is_object {
            serde_json::from_slice(body).unwrap_or_default()
        } else {
            Fields::default()
        };

        let model = fields.model.map(|model| crate::text::shorten(&model, 200).into_owned());
        let call = Self { model, is_background: is_on(fields.background) };

        if endpoint == Endpoint::Completions && is_on(fields.stream) {
            (call, asking_for_usage(body, fields.stream_options))
        } else {
            (call, None)
        }
    }
}

fn is_on(flag: Option<&RawValue>) -> bool {
    flag.is_some_and(|value| value.get() != "false")
}

/// Every other byte stays as it was: the order of a schema's keys matters to a model.
fn asking_for_usage(body: &[u8], options: Option<&RawValue>) -> Option<Vec<u8>> {
    let Some(written) = options.map(RawValue::get) else {
        let after_brace = &body.trim_ascii_start()[1..];
        return Some([br#"{"stream_options":{"include_usage":true},"#, after_brace].concat());
    };

    let mut options = Map::new();
    if written.len() < MAX_OPTIONS_BYTES {
        options = serde_json::from_str(written).unwrap_or_default();
    }
    let earlier = options.insert("include_usage".into(), Value::Bool(true));
    if earlier == Some(Value::Bool(true)) {
        return None;
    }

    // `written` is a slice of `body`.
    let start = written.as_ptr().addr() - body.as_ptr().addr();
    let end = start + written.len();
    let amended = Value::Object(options).to_string();
    Some([&body[..start], amended.as_bytes(), &body[end..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_asked_for_only_where_it_is_missing() {
        let amended = |body: &str| {
            Call::read(Endpoint::Completions, body.as_bytes())
                .1
                .map(|body| String::from_utf8(body).unwrap())
        };
        assert_eq!(
            amended(r#"{"stream": true, "tools": {"z": 1, "a": 1.10}, "stream_options": {"include_usage": false, "x": 1}}"#).unwrap(),
            r#"{"stream": true, "tools": {"z": 1, "a": 1.10}, "stream_options": {"include_usage":true,"x":1}}"#
        );
        assert_eq!(
            amended(r#" {"stream": 1}"#).unwrap(),
            r#"{"stream_options":{"include_usage":true},"stream": 1}"#
        );
        assert_eq!(
            amended(r#"{"stream":true,"stream_options":null}"#).unwrap(),
            r#"{"stream":true,"stream_options":{"include_usage":true}}"#
        );
        for body in [
            r#"{"stream": false}"#,
            "{}",
            "not json",
            r#"{"stream": true, "stream_options": {"include_usage": true}}"#,
        ] {
            assert_eq!(amended(body), None);
        }
    }
}

//! Recognises a request for inference.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Streams report usage only when asked.
    Completions,
    /// Anthropic's Messages, OpenAI's Responses, and embeddings.
    AlwaysReports,
    /// It costs money, and its reply does not say how much.
    Unmeterable,
}

const UNMETERABLE: [&str; 8] = [
    "/v1/messages/batches",
    "/v1/batches",
    "/v1/complete/",
    "/v1/realtime",
    "/v1/images",
    "/v1/audio",
    "/v1/videos",
    "/v1/fine_tuning",
];

impl Endpoint {
    /// Reads the path as leniently as any server might, so that no spelling escapes the meter.
    pub fn at(path: &str) -> Option<Self> {
        let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
        let mut parts = Vec::new();
        for part in
            decoded.split(['/', '\\']).map(|part| part.split(';').next().unwrap_or_default().trim())
        {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        let path = format!("/{}/", parts.join("/"));
        let ends = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        if ends(&["/chat/completions/", "/v1/completions/"]) {
            Some(Self::Completions)
        } else if ends(&["/v1/messages/", "/responses/", "/responses/compact/", "/v1/embeddings/"])
        {
            Some(Self::AlwaysReports)
        } else {
            UNMETERABLE.iter().any(|part| path.contains(part)).then_some(Self::Unmeterable)
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub model: Option<String>,
    pub is_background: bool,
}

/// Values stay as they were written: the order of a schema's keys matters to a model.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl Call {
    /// Reads a request's body. If the reply would not report usage, also returns one that asks for it.
    pub fn read(endpoint: Endpoint, body: &[u8]) -> (Self, Option<Vec<u8>>) {
        let fields: Fields = serde_json::from_slice(body).unwrap_or_default();
        let is_on = |key: &str| {
            fields.get(key).is_some_and(|value| !["false", "null"].contains(&value.get()))
        };
        let model =
            fields.get("model").and_then(|model| serde_json::from_str::<String>(model.get()).ok());
        let call = Self {
            model: model.map(|model| crate::text::shorten(&model, 200).into_owned()),
            is_background: is_on("background"),
        };
        (
            call,
            (endpoint == Endpoint::Completions && is_on("stream"))
                .then(|| asking_for_usage(fields))
                .flatten(),
        )
    }
}

fn asking_for_usage(fields: Fields) -> Option<Vec<u8>> {
    let mut options: Fields = fields
        .get("stream_options")
        .and_then(|options| serde_json::from_str(options.get()).ok())
        .unwrap_or_default();
    if options
        .insert("include_usage".into(), RawValue::TRUE)
        .is_some_and(|asked| asked.get() == "true")
    {
        return None;
    }
    let options = serde_json::value::to_raw_value(&options).ok()?;
    let mut fields: Fields = fields;
    fields.insert("stream_options".into(), &options);
    serde_json::to_vec(&fields).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_path_escapes() {
        for path in [
            "/v1/messages",
            "/v1//messages/",
            "/V1/%6Dessages",
            "/v1/x/../messages;a",
            "/backend/codex/responses",
        ] {
            assert_eq!(Endpoint::at(path), Some(Endpoint::AlwaysReports), "{path}");
        }
        assert_eq!(
            Endpoint::at("/openai/deployments/a/chat/completions"),
            Some(Endpoint::Completions)
        );
        assert_eq!(Endpoint::at("/v1/messages/batches"), Some(Endpoint::Unmeterable));
        for path in [
            "/v1/messages/count_tokens",
            "/v1/models",
            "/channels/1/messages",
            "/repo.git/git-receive-pack",
        ] {
            assert_eq!(Endpoint::at(path), None, "{path}");
        }
    }

    #[test]
    fn usage_is_asked_for_only_where_it_is_missing() {
        let amended = |body: &str| {
            Call::read(Endpoint::Completions, body.as_bytes())
                .1
                .map(|body| String::from_utf8(body).unwrap())
        };
        assert_eq!(
            amended(r#"{"stream": true, "tools": {"z": 1, "a": 1.10}, "stream_options": {"include_usage": false, "x": 1}}"#).unwrap(),
            r#"{"stream":true,"stream_options":{"include_usage":true,"x":1},"tools":{"z": 1, "a": 1.10}}"#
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

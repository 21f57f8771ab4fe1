//! Says by its path whether a request can cost money, and whether its reply will tell how much.

use percent_encoding::percent_decode_str;

use crate::network::Provider;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Streams report usage only when asked.
    Completions,
    /// Anthropic's Messages, OpenAI's Responses and decisions, and embeddings.
    AlwaysReports,
    /// It may cost money, and its reply does not say how much.
    Unmeterable,
}

/// Parts of paths of Anthropic's and OpenAI's other APIs, and of Gemini's, Vertex's and Bedrock's.
const UNMETERABLE: [&str; 17] = [
    "/v1/messages/batches",
    "/v1/batches",
    "/openai/batches",
    "/v1/complete/",
    "/v1/realtime",
    "/v1/images",
    "/v1/audio",
    "/v1/videos",
    "/v1/fine_tuning",
    "/v1/threads",
    "/v1/evals",
    "generatecontent/",
    "rawpredict/",
    "/invoke/",
    "/invoke-with-response-stream/",
    "/converse/",
    "/converse-stream/",
];

const REPORTING_ENDINGS: [&str; 5] =
    ["/v1/messages/", "/responses/", "/responses/compact/", "/embeddings/", "/v1/decisions/"];

/// These count tokens, describe a model, take a file or stop work. No provider charges for them.
const FREE_ENDINGS: [&str; 9] = [
    "/messages/count_tokens/",
    "/responses/input_tokens/",
    ":counttokens/",
    "/tokenize/",
    "/tokenize-text/",
    "/moderations/",
    "/api/show/",
    "/v1/files/",
    "/cancel/",
];

impl Endpoint {
    /// For any host, most of whose paths have nothing to do with models.
    pub fn at(path: &str) -> Option<Self> {
        let path = normalised(path);
        if path.ends_with("/completions/") {
            Some(Self::Completions)
        } else if REPORTING_ENDINGS.iter().any(|ending| path.ends_with(ending)) {
            Some(Self::AlwaysReports)
        } else if UNMETERABLE.iter().any(|part| path.contains(part)) {
            Some(Self::Unmeterable)
        } else {
            None
        }
    }

    /// For a provider's host. Providers keep adding paid APIs, so a path that is not known to be
    /// free is taken to cost money.
    pub fn of_provider(provider: &Provider, path: &str) -> Option<Self> {
        let plain = format!("{}/", path.trim_end_matches('/').to_lowercase());
        let is_listed = FREE_ENDINGS.iter().any(|ending| plain.ends_with(ending))
            || provider.free_paths.iter().any(|start| plain.starts_with(start));

        match Self::at(path) {
            Some(metered @ (Self::Completions | Self::AlwaysReports)) => Some(metered),
            // Servers differ in what they make of an unusual spelling.
            _ if is_listed && plain == normalised(path) => None,
            _ => Some(Self::Unmeterable),
        }
    }
}

/// Reads the path as leniently as any server might, so that no spelling escapes the meter.
fn normalised(path: &str) -> String {
    let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    let mut parts = Vec::new();
    for part in decoded.split(['/', '\\']) {
        match part.split(';').next().unwrap_or_default().trim() {
            "" | "." => {}
            ".." => {
                parts.pop();
            }
            part => parts.push(part),
        }
    }
    format!("/{}/", parts.join("/"))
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
        for path in
            ["/v1/messages/batches", "/v1/threads/runs", "/v1beta/models/a:streamGenerateContent"]
        {
            assert_eq!(Endpoint::at(path), Some(Endpoint::Unmeterable), "{path}");
        }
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
    fn at_a_provider_only_what_is_known_to_be_free_goes_unmetered() {
        let endpoint = |host: &str, path| {
            Endpoint::of_provider(Provider::at(&host.parse().unwrap()).unwrap(), path)
        };
        for (host, path) in [
            ("api.anthropic.com", "/v1/sessions"),
            ("api.anthropic.com", "/v1/sessions;/cancel"),
            ("api.anthropic.com", "/api/eval/../../v1/sessions"),
            ("api.openai.com", "/v1/agents/sessions/a/events"),
            ("api.openai.com", "/v1/vector_stores/a/files"),
            ("api.mistral.ai", "/v1/conversations"),
        ] {
            assert_eq!(endpoint(host, path), Some(Endpoint::Unmeterable), "{host}{path}");
        }
        for (host, path) in [
            ("api.anthropic.com", "/v1/messages/count_tokens"),
            ("api.anthropic.com", "/api/event_logging/v2/batch"),
            ("api.openai.com", "/v1/responses/input_tokens"),
            ("api.openai.com", "/v1/conversations"),
            ("generativelanguage.googleapis.com", "/v1beta/models/a:countTokens"),
        ] {
            assert_eq!(endpoint(host, path), None, "{host}{path}");
        }
        assert_eq!(endpoint("api.openai.com", "/v1/responses"), Some(Endpoint::AlwaysReports));
    }
}

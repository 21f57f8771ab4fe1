//! What the operator's receivers get.

use agentd_core::notice::Occasion;
use agentd_core::text::{printable, short_digest, shorten};
use serde::{Deserialize, Serialize};

use crate::api::Session;

/// The JSON that a webhook or a command gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub event: Occasion,
    /// One sentence, which may quote the session.
    pub text: String,
    /// The SHA-256 of the sealed `session.json`.
    pub seal_digest: Option<String>,
    #[serde(flatten)]
    pub session: Session,
}

impl Notice {
    pub fn title(&self) -> String {
        let summary = &self.session.summary;
        format!("agentd: {}, session {}", summary.profile, summary.short_id())
    }

    /// For trouble that may come again and again: the same for each time that it does.
    pub fn trouble(&self) -> Option<String> {
        if !matches!(self.event, Occasion::Failure | Occasion::PublishFailed) {
            return None;
        }
        let result = self.session.summary.result.as_ref()?;
        Some(fingerprint(result.ending.exit_code, &self.text))
    }

    /// For people. The session's words stay on their one line.
    pub fn body(&self) -> String {
        let text = shorten(&self.text, 3000);
        let id = self.session.summary.session_id;
        let mut body = format!("{}\nSession: {id}", printable(&text));
        let published = self.session.publication.as_ref().and_then(|it| it.pull_request.as_ref());
        if let Some(pull) = published.or(self.session.summary.task.pull_request.as_ref()) {
            body += &format!("\nPull request: {}", printable(&pull.url));
        }
        if let Some(digest) = &self.seal_digest {
            body += &format!("\nSeal: {digest}");
        }
        body
    }

    /// In a code block, where neither Slack nor Zulip sees a mention, a link or markup.
    pub fn chat_text(&self) -> String {
        let quoted = self
            .body()
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('`', "'");
        format!("{}\n```\n{quoted}\n```", self.title())
    }
}

/// Numbers and ids in the text do not count.
fn fingerprint(exit_code: Option<u8>, text: &str) -> String {
    let words: Vec<&str> = text
        .split_whitespace()
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    short_digest(format!("{exit_code:?} {words:?}").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_repeats_if_only_its_numbers_differ() {
        let first = fingerprint(None, "no answer after 31 ms");
        assert_eq!(fingerprint(None, "no answer after 7 ms"), first);
        assert_ne!(fingerprint(None, "the disk is full"), first);
        assert_ne!(fingerprint(Some(6), "no answer after 31 ms"), first);
    }
}

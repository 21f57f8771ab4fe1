//! Which error a reply stands for.

use std::time::Duration;

use agentd_core::forge::Kind;
use agentd_core::secret::Secret;
use agentd_core::text::{printable, shorten};
use agentd_core::units::Timestamp;
use chrono::DateTime;

use super::reply::Reply;
use crate::error::Error;

/// GitHub asks for a minute where it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);
/// No forge's limit lasts longer.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// A reset below this is a number of seconds, and not a time.
const EARLIEST_RESET: u64 = 1_000_000_000;

/// Makes the errors about one forge, and keeps the token out of them.
#[derive(Clone)]
pub struct Failures {
    pub kind: Kind,
    pub token: Secret,
}

impl Failures {
    /// `what` completes a sentence that begins with the forge's name.
    pub fn away(&self, what: &str) -> Error {
        Error::Away { cause: self.sentence(what), retry_after: None }
    }

    pub fn nonsense(&self, reply: &Reply, detail: &str) -> Error {
        self.away(&format!(
            "answered {} with what its API would not ({}); if that lasts, check the forge's kind \
             and api_url",
            reply.request,
            self.quote(detail)
        ))
    }

    pub fn no_repository(&self, reply: &Reply) -> Error {
        let remedy = "check the profile's repo, and that the token has access to it";
        Error::ShutOut(self.answer(reply, remedy))
    }

    /// The failures that say nothing about the thing that was asked for.
    pub fn general(&self, reply: &Reply) -> Option<Error> {
        if is_rate_limit(reply) {
            let cause = self.answer(reply, "it limits the rate of requests, so agentd waits");
            return Some(Error::Away { cause, retry_after: wait(reply).or(Some(USUAL_WAIT)) });
        }
        match reply.status.as_u16() {
            401 => Some(Error::ShutOut(
                self.answer(reply, "the token is wrong or has expired, so give agentd a new one"),
            )),
            408 | 500.. => Some(Error::Away {
                cause: self.answer(reply, "if that lasts, check that the forge is up"),
                retry_after: retry_after(reply),
            }),
            _ => None,
        }
    }

    /// For any other reply that is no success.
    pub fn particular(&self, reply: &Reply) -> Error {
        let status = reply.status.as_u16();
        // Gitea forbids some things without a word, and a proxy's limit on sizes will not pass.
        let is_final =
            reply.message().is_some() || (status == 403 && reply.body.is_empty()) || status == 413;
        if !is_final || status < 400 {
            return self.nonsense(reply, &format!("status {status}"));
        }

        let remedy = match status {
            403 => "check the token's rights with `agentd doctor`",
            404 | 410 => "check that it exists, and that the token may see it",
            _ => "mend that on the forge",
        };
        Error::Refused(self.answer(reply, remedy))
    }

    fn answer(&self, reply: &Reply, remedy: &str) -> String {
        let message = reply.message().filter(|message| !message.is_empty());
        let said = message.map(|it| format!(" ({})", self.quote(&it))).unwrap_or_default();
        let status = reply.status.as_u16();
        self.sentence(&format!("answered {} with {status}{said}; {remedy}", reply.request))
    }

    fn sentence(&self, what: &str) -> String {
        format!("{} {}", self.kind, self.mask(what))
    }

    /// It masks first, because a cut could leave a part of the token.
    fn quote(&self, words: &str) -> String {
        printable(&shorten(&self.mask(words), 300)).into_owned()
    }

    fn mask(&self, words: &str) -> String {
        words.replace(self.token.expose().trim(), "[token]")
    }
}

fn is_rate_limit(reply: &Reply) -> bool {
    let says_so = |message: String| message.contains("rate limit") || message.contains("abuse");
    match reply.status.as_u16() {
        429 => true,
        403 => {
            reply.header("retry-after").is_some()
                || is_used_up(reply)
                || reply.message().is_some_and(says_so)
        }
        _ => false,
    }
}

fn is_used_up(reply: &Reply) -> bool {
    reply.number("x-ratelimit-remaining") == Some(0)
}

fn wait(reply: &Reply) -> Option<Duration> {
    retry_after(reply).or_else(|| {
        // GitHub names this reset in every reply, also when another limit has been hit.
        let github = reply.number("x-ratelimit-reset").filter(|_| is_used_up(reply));
        match github.or(reply.number("ratelimit-reset"))? {
            seconds @ ..EARLIEST_RESET => Some(bounded(Duration::from_secs(seconds))),
            time => until(reply, DateTime::from_timestamp(time.try_into().ok()?, 0)?.into()),
        }
    })
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    match reply.number("retry-after") {
        Some(seconds) => Some(bounded(Duration::from_secs(seconds))),
        None => until(reply, reply.time("retry-after")?),
    }
}

fn until(reply: &Reply, time: Timestamp) -> Option<Duration> {
    Some(bounded(time.since(reply.time("date")?)))
}

fn bounded(wait: Duration) -> Duration {
    wait.clamp(Duration::from_secs(1), LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is 1,000,000,000 by the server's clock.
    fn reply(status: u16, headers: &[(&str, &str)], body: &str) -> Reply {
        let headers = headers.iter().chain(&[("date", "Sun, 09 Sep 2001 01:46:40 GMT")]);
        Reply {
            request: "GET /x".into(),
            status: status.try_into().unwrap(),
            headers: headers.map(|(key, it)| (key.parse().unwrap(), it.parse().unwrap())).collect(),
            body: body.to_owned().into(),
            ..Reply::default()
        }
    }

    fn error(reply: &Reply) -> Error {
        let token = Secret::new(b"the-token".into()).unwrap();
        let failures = Failures { kind: Kind::GitHub, token };
        failures.general(reply).unwrap_or_else(|| failures.particular(reply))
    }

    fn verdict(status: u16, headers: &[(&str, &str)], body: &str) -> String {
        match error(&reply(status, headers, body)) {
            Error::Away { retry_after, .. } => format!("away {retry_after:?}"),
            Error::ShutOut(_) => "shut out".into(),
            Error::Refused(_) => "refused".into(),
        }
    }

    #[test]
    fn a_wait_is_by_the_servers_clock() {
        let reset = ("x-ratelimit-reset", "1000000090");
        let secondary = r#"{"message": "You have exceeded a secondary rate limit"}"#;
        for (status, headers, body, seconds) in [
            (403, &[reset, ("x-ratelimit-remaining", "0")][..], "", 90),
            (403, &[reset, ("x-ratelimit-remaining", "9")], secondary, 60),
            (403, &[reset, ("retry-after", "7")], "", 7),
            (429, &[("ratelimit-reset", "1000000030")], "Retry later", 30),
            (429, &[("ratelimit-reset", "12")], "", 12),
            (429, &[("ratelimit-reset", "18446744073709551615")], "", 60),
            (429, &[("retry-after", "99999999")], "", 3600),
            (503, &[("retry-after", "Sun, 09 Sep 2001 01:47:00 GMT")], "", 20),
        ] {
            assert_eq!(verdict(status, headers, body), format!("away Some({seconds}s)"));
        }
    }

    #[test]
    fn only_the_forge_itself_refuses() {
        let own = r#"{"message": "No"}"#;
        for (status, body, expected) in [
            (401, own, "shut out"),
            (403, own, "refused"),
            (403, "", "refused"),
            (422, own, "refused"),
            (403, "<html>", "away None"),
            (404, "<html>", "away None"),
            (404, "{}", "away None"),
            (500, own, "away None"),
        ] {
            assert_eq!(verdict(status, &[], body), expected, "{status} {body}");
        }
    }

    #[test]
    fn only_the_forge_itself_says_that_a_thing_is_gone() {
        assert!(reply(404, &[], r#"{"message": "Not Found"}"#).says_gone());
        assert!(reply(410, &[], r#"{"message": "This issue was deleted"}"#).says_gone());
        assert!(!reply(410, &[], r#"{"message": "Issues are disabled"}"#).says_gone());
        assert!(!reply(404, &[], r#"{"error": "404 Not Found"}"#).says_gone());
        assert!(!reply(404, &[], "Not Found").says_gone());
    }

    #[test]
    fn the_forges_words_are_quoted_short_and_without_the_token() {
        let body =
            r#"{"message": "Bad\n", "errors": [{"message": "the-token"}, {"field": "base"}]}"#;
        assert_eq!(
            error(&reply(422, &[], body)).to_string(),
            r#"GitHub answered GET /x with 422 (Bad\n: [token], {"field":"base"}); mend that on the forge"#
        );

        let long = format!(r#"{{"message": "{}the-token{0}"}}"#, "x".repeat(293));
        let said = error(&reply(422, &[], &long)).to_string();
        assert!(said.len() < 400 && !said.contains("the-"), "{said}");
    }
}

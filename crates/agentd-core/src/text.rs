//! Text that is safe to show to a person.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Escapes what a terminal would act on or hide, so that untrusted text stays on its line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }

    let mut shown = String::new();
    for c in text.chars() {
        if needs_escape(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

fn needs_escape(c: char) -> bool {
    let is_invisible = matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}');
    let breaks_or_reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_invisible || breaks_or_reorders
}

/// At most `limit` characters, with an ellipsis where the text was cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.chars().nth(limit).is_none() {
        return text.into();
    }
    text.chars().take(limit - 1).chain(['…']).collect()
}

/// Hides the user, password and query of whatever may be a URL, however malformed it is.
pub fn without_url_secrets(text: &str) -> String {
    let (scheme, mut rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let mut shown = scheme.to_owned();
    if let Some((user, host)) = rest.rsplit_once('@')
        && (user.contains(':') || resembles_token(user))
    {
        shown.push_str("***@");
        rest = host;
    }
    match rest.split_once('?') {
        Some((path, _)) if !scheme.is_empty() => shown + path + "?***",
        _ => shown + rest,
    }
}

/// Whether a word looks generated rather than chosen.
pub fn resembles_token(word: &str) -> bool {
    let parts = word.split(['_', '-', '.', '/', ' ']);
    let longest = parts.max_by_key(|part| part.len()).unwrap_or_default();

    let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    let used = classes.into_iter().filter(|class| longest.as_bytes().iter().any(class)).count();
    longest.len() >= 16 && used > 1
}

/// A name for `bytes` that is short enough for a path, and distinct in practice.
pub fn short_digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

/// The certificates of a PEM file, without any key that it also holds.
pub fn certificates_in(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";

    let mut certificates = String::new();
    for block in pem.split_inclusive(END).filter(|block| block.ends_with(END)) {
        if let Some(start) = block.rfind(BEGIN) {
            certificates.push_str(&block[start..]);
            certificates.push('\n');
        }
    }
    certificates
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The known word that a mistyped one most likely means.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|word| (strsim::jaro_winkler(&typed, word), word))
        .filter(|(likeness, _)| *likeness > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), "a\\u{1b}[2J\\nb\\u{202e}é");
        assert_eq!(printable("a\u{200b}\u{2028}"), "a\\u{200b}\\u{2028}");
    }

    #[test]
    fn a_key_beside_a_certificate_is_left_behind() {
        let certificate = "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----\n";
        let key = "-----BEGIN PRIVATE KEY-----\nxyz\n-----END PRIVATE KEY-----\n";
        assert_eq!(certificates_in(&[key, certificate, key].concat()), certificate);
    }

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shorten("ééé", 3), "ééé");
        assert_eq!(shorten("éééé", 3), "éé…");
    }

    #[test]
    fn passwords_are_hidden_in_broken_urls_too() {
        for (typed, shown) in [
            ("https://me:hunter2@host/a", "https://***@host/a"),
            ("https://me:hun/t@er?2@host/a", "https://***@host/a"),
            ("me:hunter2@host/a", "***@host/a"),
            ("https://ghp_16C7e42F292c6912E77@host/a", "https://***@host/a"),
            ("https://host/a?token=x", "https://host/a?***"),
            ("git@host:a", "git@host:a"),
        ] {
            assert_eq!(without_url_secrets(typed), shown);
        }
    }
}

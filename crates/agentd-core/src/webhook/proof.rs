//! The ways in which a forge proves that it knows the hook's secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::units::Timestamp;
use crate::web::is_same_secret;

const PLAIN_TOKEN: &str = "x-gitlab-token";
const BODY_SIGNATURES: [&str; 3] =
    ["x-hub-signature-256", "x-gitea-signature", "x-forgejo-signature"];
/// Of the Standard Webhooks specification, which GitLab's signing token follows.
const STANDARD_SIGNATURE: &str = "webhook-signature";
const MAX_CLOCK_DIFFERENCE_SECONDS: u64 = 300;

/// Looks up a header of the request by its name in lower case.
pub trait Headers<'a>: Fn(&str) -> Option<&'a str> {}

impl<'a, F: Fn(&str) -> Option<&'a str>> Headers<'a> for F {}

/// Whether there is anything to check. Without that, the body need not be read.
pub fn has_proof<'a>(header: &impl Headers<'a>) -> bool {
    let mut names = BODY_SIGNATURES.into_iter().chain([PLAIN_TOKEN, STANDARD_SIGNATURE]);
    names.any(|name| header(name).is_some())
}

pub(super) fn has_token<'a>(header: &impl Headers<'a>, secret: &str) -> bool {
    header(PLAIN_TOKEN).is_some_and(|token| is_same_secret(token.as_bytes(), secret.as_bytes()))
}

pub(super) fn signs_body<'a>(header: &impl Headers<'a>, body: &[u8], secret: &str) -> bool {
    BODY_SIGNATURES.into_iter().filter_map(header).any(|given| {
        let given = given.trim_start_matches("sha256=").to_lowercase();
        let expected = hex::encode(hmac(secret.as_bytes(), &[body]));
        is_same_secret(given.as_bytes(), expected.as_bytes())
    })
}

/// The time, in seconds since 1970, that a right standard signature covers.
pub(super) fn signed_time<'a>(header: &impl Headers<'a>, body: &[u8], secret: &str) -> Option<i64> {
    let signatures = header(STANDARD_SIGNATURE)?;
    let id = header("webhook-id")?;
    let time = header("webhook-timestamp")?;
    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;

    let start = format!("{id}.{time}.");
    let expected = format!("v1,{}", STANDARD.encode(hmac(&key, &[start.as_bytes(), body])));
    let is_right = |given: &str| is_same_secret(given.as_bytes(), expected.as_bytes());
    if key.is_empty() || !signatures.split(' ').any(is_right) {
        return None;
    }
    time.parse().ok()
}

pub(super) fn is_fresh(signed_time: i64, now: Timestamp) -> bool {
    signed_time.abs_diff(now.utc().timestamp()) <= MAX_CLOCK_DIFFERENCE_SECONDS
}

fn hmac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("any length will do");
    for part in parts {
        mac.update(part);
    }
    mac.finalize().into_bytes().to_vec()
}

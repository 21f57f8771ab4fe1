//! A request from GitHub, Gitea, Forgejo or GitLab, once its signature or token has been checked.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::labels::LabelChange;
use super::proof::{self, Headers};
use crate::names::{ProfileName, SessionId};
use crate::units::Timestamp;

#[derive(Debug)]
pub struct Delivery {
    /// In the forge's own words.
    pub event: String,
    pub payload: Value,
    /// The payload as it was sent.
    pub json: Vec<u8>,
    pub(super) label_change: Option<LabelChange>,
    /// The same for each time that it is delivered.
    pub(super) identity: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    NotSigned,
    /// The signature is right, but for a time that is not now.
    Stale,
    NotJson,
}

impl Delivery {
    pub fn check<'a>(
        header: impl Headers<'a>,
        body: &[u8],
        secret: &str,
        now: Timestamp,
    ) -> Result<Self, Fault> {
        let form = json_in_form(body);

        // Of a form, GitHub signs the whole and Gitea the JSON inside.
        let is_proven = proof::has_token(&header, secret)
            || proof::signs_body(&header, body, secret)
            || form.as_ref().is_some_and(|json| proof::signs_body(&header, json, secret));
        if !is_proven {
            let signed_time = proof::signed_time(&header, body, secret).ok_or(Fault::NotSigned)?;
            if !proof::is_fresh(signed_time, now) {
                return Err(Fault::Stale);
            }
        }

        let json = form.unwrap_or_else(|| body.to_vec());
        let payload = Value::Object(serde_json::from_slice(&json).or(Err(Fault::NotJson))?);

        let gitea_event = header("x-gitea-event").or(header("x-forgejo-event"));
        let event = gitea_event.or(header("x-github-event")).or(payload["object_kind"].as_str());

        let id = match gitea_event {
            // Gitea gives a replay a new id, so only its payload can tell.
            Some(_) => None,
            None => {
                ["webhook-id", "x-github-delivery", "idempotency-key"].into_iter().find_map(header)
            }
        };
        Ok(Self {
            event: event.unwrap_or_default().into(),
            label_change: LabelChange::of(&payload),
            identity: id.map_or(&json[..], str::as_bytes).to_vec(),
            payload,
            json,
        })
    }

    /// The intake starts nothing new for an id that it knows, so a redelivery runs once.
    pub fn session_id(&self, profile: &ProfileName) -> SessionId {
        let digest =
            Sha256::new_with_prefix(format!("{profile} ")).chain_update(&self.identity).finalize();
        uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
    }

    /// The texts that the payload has at any of `places`, which are JSON pointers.
    pub(super) fn texts(&self, places: &[&str]) -> Vec<&str> {
        places.iter().filter_map(|place| self.payload.pointer(place)?.as_str()).collect()
    }

    /// The login of whoever caused the event.
    pub(super) fn sender(&self) -> Option<&str> {
        self.texts(&["/sender/login", "/user/username", "/user_username"]).first().copied()
    }
}

fn json_in_form(body: &[u8]) -> Option<Vec<u8>> {
    if body.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let (_, json) = url::form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
    Some(json.into_owned().into_bytes())
}

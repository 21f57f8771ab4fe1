//! A request from GitHub, Gitea, Forgejo or GitLab, once its signature or token has been checked.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::names::{ProfileName, SessionId};
use crate::web::is_same_secret;

#[derive(Debug)]
pub struct Delivery {
    pub event: String,
    pub payload: Value,
    /// The payload as it was sent.
    pub json: Vec<u8>,
    /// The same for each time that it is delivered.
    identity: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    NotSigned,
    NotJson,
}

impl Delivery {
    pub const PROOFS: [&str; 4] =
        ["x-gitlab-token", "x-hub-signature-256", "x-gitea-signature", "x-forgejo-signature"];

    pub fn check<'a>(
        header: impl Fn(&str) -> Option<&'a str>,
        body: &[u8],
        secret: &str,
    ) -> Result<Self, Fault> {
        let field = || url::form_urlencoded::parse(body).find(|(name, _)| name == "payload");
        let form = (!body.trim_ascii_start().starts_with(b"{")).then(field).flatten();
        let form = form.map(|(_, json)| json.into_owned().into_bytes());
        // Of a form, GitHub signs the whole and Gitea the JSON inside.
        let is_proven = |signed: &[u8]| Self::is_proven(&header, signed, secret);
        if !is_proven(body) && !form.as_deref().is_some_and(is_proven) {
            return Err(Fault::NotSigned);
        }
        let json = form.unwrap_or_else(|| body.to_vec());
        let payload = Value::Object(serde_json::from_slice(&json).or(Err(Fault::NotJson))?);

        let gitea = header("x-gitea-event").or(header("x-forgejo-event"));
        let event = gitea.or(header("x-github-event")).or(payload["object_kind"].as_str());
        // Gitea gives a replay a new id, so only its payload can tell.
        let id =
            header("x-github-delivery").or(header("idempotency-key")).filter(|_| gitea.is_none());
        let identity = id.map_or(&json[..], str::as_bytes).to_vec();
        Ok(Self { event: event.unwrap_or_default().into(), payload, json, identity })
    }

    fn is_proven<'a>(
        header: impl Fn(&str) -> Option<&'a str>,
        signed: &[u8],
        secret: &str,
    ) -> bool {
        let mut mac =
            Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any length will do");
        mac.update(signed);
        let signature = hex::encode(mac.finalize().into_bytes());
        Self::PROOFS.iter().any(|name| match (*name, header(name)) {
            (_, None) => false,
            ("x-gitlab-token", Some(token)) => is_same_secret(token.as_bytes(), secret.as_bytes()),
            (_, Some(given)) => {
                let given = given.trim_start_matches("sha256=").to_lowercase();
                is_same_secret(given.as_bytes(), signature.as_bytes())
            }
        })
    }

    /// The intake starts nothing new for an id that it knows, so a redelivery runs once.
    pub fn session_id(&self, profile: &ProfileName) -> SessionId {
        let digest =
            Sha256::new_with_prefix(format!("{profile} ")).chain_update(&self.identity).finalize();
        uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
    }
}

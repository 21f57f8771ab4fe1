//! A person's calls to Gitea's API, which pass by the front.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::program::PASSWORD;
use crate::{Reply, http};

#[derive(Clone, Copy)]
pub struct GiteaApi {
    pub(super) port: u16,
}

impl GiteaApi {
    /// `request` is a method and a path below `/api/v1`, such as `GET user`. It must succeed.
    #[track_caller]
    pub fn call(self, by: &str, request: &str, body: Value) -> Value {
        let reply = self.attempt(by, request, body);
        assert!(reply.status < 300, "{request}: {reply:#?}");
        serde_json::from_str(&reply.body).unwrap_or_default()
    }

    pub(super) fn attempt(self, by: &str, request: &str, body: Value) -> Reply {
        let request = request.replacen(' ', &format!(" http://127.0.0.1:{}/api/v1/", self.port), 1);
        let login = format!("Authorization: Basic {}", STANDARD.encode(format!("{by}:{PASSWORD}")));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        http(&request, &[&login, "Content-Type: application/json"], &body)
    }
}

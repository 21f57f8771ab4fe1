//! A person's calls to Gitea's API, which pass by the front.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::program::PASSWORD;
use crate::forges::site::MAINTAINER;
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

    /// Of a label in one of the maintainer's repositories. It is made if it is missing.
    pub fn label_id(self, repository: &str, name: &str) -> Value {
        let path = format!("repos/{MAINTAINER}/{repository}/labels");
        let labels = self.call(MAINTAINER, &format!("GET {path}"), Value::Null);
        let known = labels.as_array().unwrap().iter().find(|it| it["name"] == name).cloned();
        let new = json!({ "name": name, "color": "#000000" });
        known.unwrap_or_else(|| self.call(MAINTAINER, &format!("POST {path}"), new))["id"].take()
    }

    pub(super) fn attempt(self, by: &str, request: &str, body: Value) -> Reply {
        let request = request.replacen(' ', &format!(" http://127.0.0.1:{}/api/v1/", self.port), 1);
        let login = format!("Authorization: Basic {}", STANDARD.encode(format!("{by}:{PASSWORD}")));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        http(&request, &[&login, "Content-Type: application/json"], &body)
    }
}

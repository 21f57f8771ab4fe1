//! One call of a model, streamed and retried. Each API's format has a file of its own.

mod chat;
mod chat_reply;
mod failure;
mod messages;
mod quirks;
mod reading;
mod responses;
mod window;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use agentd_core::agent::{Api, KEY_VARIABLE, Message, Reply, Settings};
use agentd_core::container::{GUEST, TRUST_FILE};
use agentd_core::network::PROXY_ADDRESS;
use reqwest::RequestBuilder;
use serde_json::Value;

use crate::{Session, journal};
pub use failure::Failure;
use quirks::Quirk;
use reading::Draft;
pub use window::Windows;

const MOST_ATTEMPTS: u32 = 10;
/// A local model can take minutes over a long prompt.
const SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);

pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl ToolSpec {
    pub fn bytes(&self) -> usize {
        self.description.len() + self.schema.to_string().len()
    }
}

pub struct Prompt<'a> {
    pub instructions: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Done,
    CutOff,
    Refused,
    /// The server could not read the model's tool call, and says this.
    Garbled(String),
}

pub struct Model {
    pub settings: Settings,
    /// The size past which the server is known to cut a prompt without a word.
    pub silent_limit: Option<u32>,
    http: reqwest::Client,
    cache_key: String,
    quirks: RefCell<HashSet<Quirk>>,
}

/// The model's host is always behind the gateway, whose certificate is then the only one needed.
pub fn client() -> anyhow::Result<reqwest::Client> {
    let trusted = std::fs::read(Path::new(GUEST).join(TRUST_FILE))?;
    Ok(reqwest::Client::builder()
        .proxy(reqwest::Proxy::all(format!("http://{PROXY_ADDRESS}"))?)
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&trusted)?)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("agentd/", env!("CARGO_PKG_VERSION")))
        .read_timeout(SILENCE_LIMIT)
        .build()?)
}

impl Model {
    pub async fn new(session: &Session, mut settings: Settings) -> Self {
        let mut silent_limit = None;
        if let Some(window) = session.windows.of(&session.http, &settings).await {
            settings.context_window = settings.context_window.min(window.tokens);
            silent_limit = window.cuts_silently.then_some(window.tokens);
        }

        let known = settings.base_url.contains("deepseek").then_some(Quirk::WantsReasoning);
        let (http, cache_key) = (session.http.clone(), session.id.to_string());
        Self { settings, silent_limit, http, cache_key, quirks: HashSet::from_iter(known).into() }
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.quirks.borrow().contains(&quirk)
    }

    /// Says whether `error` shows a quirk that changes the request, which is then worth a new try.
    fn learn_from(&self, error: &str, prompt: &Prompt) -> bool {
        let refused = self.body(prompt);
        for quirk in Quirk::shown_by(error).filter(|quirk| !self.has(*quirk)) {
            self.quirks.borrow_mut().insert(quirk);
            if self.body(prompt) != refused {
                quirk.warning().into_iter().for_each(journal::warn);
                return true;
            }
            self.quirks.borrow_mut().remove(&quirk);
        }
        false
    }

    /// The nearest to `reasoning_effort` that the model takes.
    fn effort(&self) -> Option<&str> {
        match self.settings.reasoning_effort.as_deref()? {
            _ if self.has(Quirk::HasNoEffort) => None,
            "none" if self.has(Quirk::AlwaysThinks) => Some("low"),
            effort => Some(effort),
        }
    }

    fn cache_key(&self) -> Option<&str> {
        (!self.has(Quirk::HasNoCacheKey)).then_some(&self.cache_key)
    }

    pub async fn ask(&self, prompt: &Prompt<'_>) -> Result<(Reply, Stop), Failure> {
        let mut attempt = 1;
        loop {
            match self.attempt(prompt).await {
                Err(Failure::Refused(message)) if self.learn_from(&message, prompt) => {}
                Err(Failure::Garbled(why)) => return Ok((Reply::default(), Stop::Garbled(why))),
                Err(Failure::Passing { message, wait }) if attempt < MOST_ATTEMPTS => {
                    let wait = wait.unwrap_or_else(|| failure::back_off(attempt));
                    journal::warn(&format!(
                        "{message}; trying again in {:.1} s",
                        wait.as_secs_f64()
                    ));
                    tokio::time::sleep(wait).await;
                    attempt += 1;
                }
                result => return result,
            }
        }
    }

    async fn attempt(&self, prompt: &Prompt<'_>) -> Result<(Reply, Stop), Failure> {
        let Settings { base_url, api, .. } = &self.settings;
        let request = self.http.post(format!("{base_url}{}", api.path())).json(&self.body(prompt));
        let response = authorised(request, *api).send().await.map_err(Failure::broken)?;
        if !response.status().is_success() {
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = response.text().await.unwrap_or_default();
            return Err(Failure::of_response(status, &headers, &body, chrono::Utc::now()));
        }
        reading::read(*api, response).await
    }

    fn body(&self, prompt: &Prompt) -> Value {
        let mut body = match self.settings.api {
            Api::Chat => chat::request(self, prompt),
            Api::Responses => responses::request(self, prompt),
            Api::Messages => messages::request(self, prompt),
        };
        (body["model"], body["stream"]) = (self.settings.model.as_str().into(), true.into());
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| {
                !value.is_null() && value.as_array().is_none_or(|all| !all.is_empty())
            });
        }
        body
    }

    /// Other servers refuse fields that only OpenAI knows, or know only their older names.
    fn is_openai(&self) -> bool {
        self.settings.base_url.contains(".openai.")
    }
}

fn authorised(request: RequestBuilder, api: Api) -> RequestBuilder {
    let request = match api {
        Api::Messages => request.header("anthropic-version", "2023-06-01"),
        _ => request,
    };
    match (std::env::var(KEY_VARIABLE), api) {
        (Ok(key), Api::Messages) => request.header("x-api-key", key),
        (Ok(key), _) => request.bearer_auth(key),
        (Err(_), _) => request,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

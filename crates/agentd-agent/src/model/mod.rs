//! One call of a model, streamed and retried. Each API's format has a file of its own.

mod chat;
mod failure;
mod messages;
mod responses;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use agentd_core::agent::{Api, KEY_VARIABLE, Message, Reply, Settings};
use agentd_core::container::{GUEST, TRUST_FILE};
use agentd_core::metering::Meter;
use agentd_core::network::PROXY_ADDRESS;
use futures_util::TryStreamExt;
use serde_json::Value;
use sse_stream::SseByteStream;

use crate::{Session, journal};
pub use failure::Failure;

const MOST_ATTEMPTS: u32 = 10;
/// A local model can take minutes over a long prompt.
const SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);

pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

pub struct Prompt<'a> {
    pub instructions: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Done,
    CutOff,
    Refused,
}

/// A reply that is coming in. One that ends without a `stop` is broken.
#[derive(Default)]
struct Draft {
    reply: Reply,
    stop: Option<Stop>,
}

/// What some servers demand, and others refuse or do without.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Quirk {
    /// DeepSeek's thinking mode.
    WantsReasoning,
    /// OpenAI's models that do not reason.
    HasNoEncryptedReasoning,
    /// Mistral's.
    WantsReplyAfterResults,
}

/// The words of the error by which a server shows each.
const QUIRKS: [(&str, Quirk); 4] = [
    ("reasoning_content", Quirk::WantsReasoning),
    ("must be passed back", Quirk::WantsReasoning),
    ("Encrypted content is not supported", Quirk::HasNoEncryptedReasoning),
    ("after role 'tool'", Quirk::WantsReplyAfterResults),
];

pub struct Model {
    pub settings: Settings,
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
    pub fn new(session: &Session, settings: Settings) -> Self {
        let known = settings.base_url.contains("deepseek").then_some(Quirk::WantsReasoning);
        let (http, cache_key) = (session.http.clone(), session.id.to_string());
        Self { settings, http, cache_key, quirks: HashSet::from_iter(known).into() }
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.quirks.borrow().contains(&quirk)
    }

    /// Says whether `error` shows a quirk that was not known.
    fn learn_from(&self, error: &str) -> bool {
        QUIRKS
            .iter()
            .any(|(sign, quirk)| error.contains(sign) && self.quirks.borrow_mut().insert(*quirk))
    }

    pub async fn ask(&self, prompt: &Prompt<'_>) -> Result<(Reply, Stop), Failure> {
        let mut attempt = 1;
        loop {
            match self.attempt(prompt).await {
                Err(Failure::Refused(message)) if self.learn_from(&message) => {}
                // Ollama's word for a call that the model got wrong, and must hear of.
                Err(Failure::Passing { message, .. })
                    if message.contains("error parsing tool call") =>
                {
                    return Ok((Reply::default(), Stop::Done));
                }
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
        let response = self.request(prompt).send().await.map_err(Failure::broken)?;
        if !response.status().is_success() {
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = response.text().await.unwrap_or_default();
            return Err(Failure::of_response(status, &headers, &body, chrono::Utc::now()));
        }
        let (mut draft, mut meter) = (Draft::default(), Meter::default());
        let mut events =
            SseByteStream::new(response.bytes_stream().inspect_ok(|bytes| meter.push(bytes)));
        // To the very end, because the usage comes after the stop.
        while let Some(event) = events.try_next().await.map_err(Failure::broken)? {
            let Some(data) = event.data.filter(|data| !["", "[DONE]"].contains(&data.trim()))
            else {
                continue;
            };
            let event: Value = serde_json::from_str(&data).map_err(Failure::broken)?;
            Failure::of_event(&event).map_or(Ok(()), Err)?;
            match self.settings.api {
                Api::Chat => chat::take(&mut draft, &event),
                Api::Responses => responses::take(&mut draft, &event),
                Api::Messages => messages::take(&mut draft, &event),
            }
        }
        drop(events);
        meter.finish();
        let stop =
            draft.stop.ok_or_else(|| Failure::broken(std::io::Error::other("it ended early")))?;
        Ok((Reply { usage: meter.reading().tokens, ..draft.reply }, stop))
    }

    fn request(&self, prompt: &Prompt) -> reqwest::RequestBuilder {
        let Settings { base_url, api, .. } = &self.settings;
        let mut body = match api {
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
        let request = self.http.post(format!("{base_url}{}", api.path())).json(&body);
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

    /// Other servers refuse fields that only OpenAI knows, or know only their older names.
    fn is_openai(&self) -> bool {
        self.settings.base_url.contains(".openai.")
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

//! Calls a model until it replies, or another try cannot help.

use std::time::Duration;

use agentd_core::agent::{Api, Reply, Settings};
use serde_json::Value;

use super::dialect::{Dialect, Habits};
use super::draft::{Completion, Stop};
use super::failure::{Failure, Refusal, back_off};
use super::http::authorised;
use super::prompt::Prompt;
use super::quirks::Quirk;
use super::window::Window;
use super::{chat, messages, reading, responses};
use crate::console;

const MOST_ATTEMPTS: u32 = 10;
/// The daemon takes a longer wait for a spent quota, and needs no container for it.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct Model {
    http: reqwest::Client,
    dialect: Dialect,
    /// What the server says of the model, if anything.
    window: Option<Window>,
}

impl Model {
    pub fn new(
        http: reqwest::Client,
        mut settings: Settings,
        window: Option<Window>,
        habits: Habits,
    ) -> Self {
        let limits = window.map(|window| window.tokens).into_iter().chain(habits.hidden_limit);
        settings.context_window = limits.fold(settings.context_window, u32::min);
        Self { http, dialect: Dialect::new(settings, habits), window }
    }

    pub fn habits(&self) -> &Habits {
        &self.dialect.habits
    }

    pub fn settings(&self) -> &Settings {
        &self.dialect.settings
    }

    pub fn set_context_window(&mut self, tokens: u32) {
        self.dialect.settings.context_window = tokens;
        self.dialect.habits.hidden_limit = Some(tokens);
    }

    /// The size past which the server is known to cut a prompt without a word.
    pub fn silent_limit(&self) -> Option<u32> {
        let window = self.window?;
        window.cuts_silently.then_some(window.tokens)
    }

    pub async fn ask(&mut self, prompt: &Prompt<'_>) -> Result<Completion, Failure> {
        let mut attempt = 1;
        loop {
            match self.send(prompt).await {
                Err(Failure::Refused(refusal)) => {
                    if !self.learn_from(&refusal, prompt) {
                        return Err(Failure::Refused(refusal));
                    }
                }
                Err(Failure::Garbled(why)) => {
                    return Ok(Completion { reply: Reply::default(), stop: Stop::Garbled(why) });
                }
                Err(Failure::Transient { message, wait })
                    if attempt < MOST_ATTEMPTS && wait.is_none_or(|wait| wait <= LONGEST_WAIT) =>
                {
                    let wait = wait.unwrap_or_else(|| back_off(attempt));
                    let seconds = wait.as_secs_f64();
                    console::warn(&format!("{message}; trying again in {seconds:.1} s"));
                    tokio::time::sleep(wait).await;
                    attempt += 1;
                }
                result => return result,
            }
        }
    }

    async fn send(&self, prompt: &Prompt<'_>) -> Result<Completion, Failure> {
        let Settings { base_url, api, .. } = self.settings();
        let url = format!("{base_url}{}", api.path());
        let request = self.http.post(url).json(&request_body(&self.dialect, prompt));
        let response = authorised(request, *api).send().await.map_err(Failure::broken)?;
        if response.status().is_success() {
            return reading::read(*api, response).await;
        }

        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = response.text().await.unwrap_or_default();
        Err(Failure::of_response(status, &headers, &body, chrono::Utc::now()))
    }

    /// Says whether `refusal` shows a quirk that changes the request, which is then worth a new try.
    fn learn_from(&mut self, refusal: &Refusal, prompt: &Prompt) -> bool {
        let refused = request_body(&self.dialect, prompt);
        let changes_request =
            |quirk: &Quirk| request_body(&self.dialect.with(*quirk), prompt) != refused;
        let Some(quirk) = Quirk::shown_by(&refusal.message).find(changes_request) else {
            return false;
        };

        self.dialect = self.dialect.with(quirk);
        if let Some(warning) = quirk.warning() {
            console::warn(warning);
        }
        true
    }
}

fn request_body(dialect: &Dialect, prompt: &Prompt) -> Value {
    let mut body = match dialect.settings.api {
        Api::Chat => chat::request(dialect, prompt),
        Api::Responses => responses::request(dialect, prompt),
        Api::Messages => messages::request(dialect, prompt),
    };
    body["model"] = dialect.settings.model.as_str().into();
    body["stream"] = true.into();

    if let Some(fields) = body.as_object_mut() {
        fields.retain(|_, value| !is_unset(value));
    }
    body
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

//! Asks a server how many tokens its model takes. A server that does not say is no error.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use agentd_core::agent::Settings;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::http::authorised;
use super::json::{items, text};

const TIMEOUT: Duration = Duration::from_secs(10);
/// The first call would have had to wait for the model too.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// Where the list of models has it, for llama.cpp, vLLM, OpenRouter, Groq, Mistral and Anthropic.
const WINDOW_POINTERS: [&str; 6] = [
    "/meta/n_ctx",
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
];

#[derive(Clone, Copy)]
pub struct Window {
    pub tokens: u32,
    /// The server drops the start of a longer prompt, where others refuse it.
    pub cuts_silently: bool,
}

/// By model, so that subagents need not ask again.
#[derive(Default)]
pub struct Windows(RefCell<HashMap<String, Option<Window>>>);

impl Windows {
    pub async fn of(&self, http: &reqwest::Client, settings: &Settings) -> Option<Window> {
        if let Some(known) = self.0.borrow().get(&settings.model) {
            return *known;
        }
        let window = Probe { http, settings }.window().await;
        self.0.borrow_mut().insert(settings.model.clone(), window);
        window
    }
}

struct Probe<'a> {
    http: &'a reqwest::Client,
    settings: &'a Settings,
}

impl Probe<'_> {
    /// The list also shows the kind of server, so that none is asked at another's paths.
    async fn window(&self) -> Option<Window> {
        let list = self.send(self.http.get(format!("{}/models", self.settings.base_url))).await?;
        let entry = self.entry_in(&list["data"])?;
        let refusing = |tokens| Window { tokens, cuts_silently: false };

        if let Some(stated) =
            WINDOW_POINTERS.iter().find_map(|pointer| tokens(entry.pointer(pointer)?))
        {
            return Some(refusing(stated));
        }
        match text(&entry["owned_by"]) {
            "llamacpp" => self.of_llama_cpp().await.map(refusing),
            "organization_owner" => self.of_lm_studio().await.map(refusing),
            // Every one of Ollama's names has a tag.
            _ if items(&list["data"]).all(|model| text(&model["id"]).contains(':')) => {
                let tokens = self.of_ollama().await?;
                Some(Window { tokens, cuts_silently: true })
            }
            _ => None,
        }
    }

    async fn of_llama_cpp(&self) -> Option<u32> {
        let request = self.http.get(self.own_url("/props"));
        let properties = self.send(request.query(&[("model", &self.settings.model)])).await?;
        tokens(&properties["default_generation_settings"]["n_ctx"])
    }

    async fn of_lm_studio(&self) -> Option<u32> {
        let list = self.send(self.http.get(self.own_url("/api/v0/models"))).await?;
        tokens(&self.entry_in(&list["data"])?["loaded_context_length"])
    }

    /// Ollama settles the window when it loads a model, which is all that it does without a prompt.
    async fn of_ollama(&self) -> Option<u32> {
        let load = self.http.post(self.own_url("/api/generate"));
        let load = load.json(&json!({ "model": self.settings.model })).timeout(LOAD_TIMEOUT);
        authorised(load, self.settings.api).send().await.ok()?;

        let loaded = self.send(self.http.get(self.own_url("/api/ps"))).await?;
        let entry = items(&loaded["models"]).find(|model| self.is_ours(&model["name"]))?;
        tokens(&entry["context_length"])
    }

    /// llama.cpp serves its one model under any name.
    fn entry_in<'a>(&self, list: &'a Value) -> Option<&'a Value> {
        match &list.as_array()?[..] {
            [only] if only["owned_by"] == "llamacpp" => Some(only),
            all => all.iter().find(|model| self.is_ours(&model["id"])),
        }
    }

    fn is_ours(&self, name: &Value) -> bool {
        let plain = |name: &str| name.trim_end_matches(":latest").to_lowercase();
        plain(text(name)) == plain(&self.settings.model)
    }

    /// A server's own API is beside the compatible one.
    fn own_url(&self, path: &str) -> String {
        format!("{}{path}", self.settings.base_url.trim_end_matches("/v1"))
    }

    async fn send(&self, request: RequestBuilder) -> Option<Value> {
        let request = authorised(request, self.settings.api).timeout(TIMEOUT);
        request.send().await.ok()?.json().await.ok()
    }
}

/// Servers give 0 for what they do not know.
fn tokens(value: &Value) -> Option<u32> {
    let tokens = value.as_u64()?.try_into().ok()?;
    (tokens > 0).then_some(tokens)
}

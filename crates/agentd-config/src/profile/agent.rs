//! `agent`: the built-in agent, in place of `command`.

use agentd_core::agent::{Api, KEY_VARIABLE, Settings};
use agentd_core::network::Target;
use url::Url;

use super::credential::Credential;
use crate::cross_checks::CrossChecks;
use crate::host::Host;
use crate::reader::{Table, argv, boolean, whole_number};
use crate::source::{Source, source_variable};

pub(super) struct Agent {
    pub settings: Settings,
    pub endpoint: Target,
    pub key: Option<Credential>,
}

pub(super) fn read(profile: &mut Table, host: &Host, checks: &mut CrossChecks) -> Option<Agent> {
    profile.table("agent", "agent", |table| read_table(table, host, checks))?
}

fn read_table(table: &mut Table, host: &Host, checks: &mut CrossChecks) -> Option<Agent> {
    table.require(&["base_url", "model"]);
    let url = table.text("base_url", base_url);
    let model = table.text("model", not_empty);
    let api = table.choice("api", "write chat, responses or messages");

    let source = read_key(table, host, checks);
    if let Some((url, endpoint)) = &url
        && source.is_some()
        && url.scheme() == "http"
        && !endpoint.host.is_loopback()
    {
        table.refuse("base_url", "the key would travel unencrypted; use https");
    }

    let reasoning_effort = table.text("reasoning_effort", not_empty);
    let vision = table.get("vision", boolean).unwrap_or(false);
    let read_only = table.get("read_only", boolean).unwrap_or(false);
    let context_window = table.get("context_window", whole_number(2048..=100_000_000));
    let max_output_tokens = table.get("max_output_tokens", whole_number(1..=10_000_000));
    let max_rounds = table.get("max_rounds", whole_number(1..=1_000_000));
    let mcp = table.table("mcp", "agent.mcp", |servers| {
        servers.entries(|name, command| Ok((server_name(name)?, argv(command)?)))
    });

    let (url, endpoint) = url?;
    let api = api.unwrap_or_else(|| usual_api(&url));
    let settings = Settings {
        park_after_ms: None,
        spawn: Vec::new(),
        base_url: without_endpoint(&url, api),
        model: model?,
        api,
        reasoning_effort: reasoning_effort.map(|effort| effort.to_lowercase()),
        vision,
        read_only,
        context_window: context_window.unwrap_or(128_000),
        max_output_tokens,
        max_rounds: max_rounds.unwrap_or(1000),
        mcp: mcp.into_iter().flatten().collect(),
    };

    let name = KEY_VARIABLE.parse().expect("it is a variable's name");
    let key = source.map(|source| Credential { name, source, hosts: vec![endpoint.clone()] });
    Some(Agent { settings, endpoint, key })
}

fn read_key(table: &mut Table, host: &Host, checks: &mut CrossChecks) -> Option<Source> {
    let variable = table.text("api_key_source", source_variable).map(Source::Variable);
    let file = table.text("api_key_file", |text| host.path(text));
    if variable.is_some() && file.is_some() {
        table.refuse("api_key_file", "api_key_source names the key already; remove one");
    }
    checks.secret_files.extend(file.clone());
    variable.or(file.map(Source::File))
}

fn base_url(text: &str) -> Result<(Url, Target), String> {
    const FORM: &str = "write an http or https URL, such as https://api.example.com/v1";

    let url = Url::parse(text.trim()).or(Err(FORM))?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err(FORM.into());
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(
            "the URL can hold no user, password or query; api_key_source names a key".into()
        );
    }

    let host = url.host_str().ok_or(FORM)?;
    let port = url.port_or_known_default().ok_or(FORM)?;
    let endpoint = Target::parse(host, port).or(Err(FORM))?;
    Ok((url, endpoint))
}

/// The API that the URL names, or else the best that its provider has. OpenAI's newer models take
/// no tools over Chat Completions, and Anthropic caches nothing there.
fn usual_api(url: &Url) -> Api {
    let path = url.path().trim_end_matches('/');
    let apis = [Api::Chat, Api::Responses, Api::Messages];
    if let Some(named) = apis.into_iter().find(|api| path.ends_with(api.path())) {
        return named;
    }

    let host = format!(".{}", url.host_str().unwrap_or_default().trim_end_matches('.'));
    let is_openai_at_azure = host.ends_with(".openai.azure.com") && path == "/openai/v1";
    if host.ends_with(".api.openai.com") || is_openai_at_azure {
        Api::Responses
    } else if host == ".api.anthropic.com" || path.ends_with("/anthropic") {
        Api::Messages
    } else {
        Api::Chat
    }
}

/// People paste the whole endpoint too. Anthropic's own clients add the `/v1` themselves.
fn without_endpoint(url: &Url, api: Api) -> String {
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix(api.path()).unwrap_or(path);
    let lacks_version = path.is_empty() || (api == Api::Messages && !path.ends_with("/v1"));
    let version = if lacks_version { "/v1" } else { "" };
    format!("{}{path}{version}", url.origin().ascii_serialization())
}

fn not_empty(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("this is empty".into()),
        text => Ok(text.to_owned()),
    }
}

fn server_name(name: &str) -> Result<String, String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || !(1..=24).contains(&name.len()) {
        return Err("a server's name has up to 24 letters, digits, _ and -".into());
    }
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_follows_from_the_base_url() {
        for (written, api) in [
            ("https://API.openai.com/v1/", Api::Responses),
            ("https://eu.api.openai.com", Api::Responses),
            ("https://ours.openai.azure.com/openai/v1", Api::Responses),
            ("https://api.openai.com/v1/chat/completions", Api::Chat),
            ("https://api.anthropic.com", Api::Messages),
            ("https://a.test/anthropic", Api::Messages),
            ("https://a.test/v1/responses", Api::Responses),
            ("https://api.openai.com.a.test/openai/v1", Api::Chat),
            ("http://localhost:11434", Api::Chat),
        ] {
            assert_eq!(usual_api(&base_url(written).unwrap().0), api, "{written}");
        }
    }

    #[test]
    fn a_base_url_is_understood_as_people_paste_it() {
        for (written, api, meant) in [
            ("http://localhost:11434", Api::Chat, "http://localhost:11434/v1"),
            (" HTTPS://A.test:443/v1/ ", Api::Chat, "https://a.test/v1"),
            ("https://a.test/api/v4/chat/completions", Api::Chat, "https://a.test/api/v4"),
            ("https://a.test/v1/responses", Api::Responses, "https://a.test/v1"),
            ("https://a.test/anthropic", Api::Messages, "https://a.test/anthropic/v1"),
            ("https://a.test/v1/messages", Api::Messages, "https://a.test/v1"),
        ] {
            assert_eq!(without_endpoint(&base_url(written).unwrap().0, api), meant);
        }
        for refused in
            ["localhost:11434", "ftp://a.test", "https://u:p@a.test", "https://a.test?key=k"]
        {
            assert!(base_url(refused).is_err(), "{refused}");
        }
    }
}

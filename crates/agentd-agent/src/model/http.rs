//! Reaching the model's server.

use std::path::Path;
use std::time::Duration;

use agentd_core::agent::{Api, KEY_VARIABLE};
use agentd_core::container::{GUEST, TRUST_FILE};
use agentd_core::network::PROXY_ADDRESS;
use reqwest::RequestBuilder;

/// A local model can take minutes over a long prompt.
const SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);

/// The model's host is always behind the gateway, whose certificate is then the only one needed.
pub fn http_client() -> anyhow::Result<reqwest::Client> {
    let trusted = std::fs::read(Path::new(GUEST).join(TRUST_FILE))?;
    Ok(reqwest::Client::builder()
        .proxy(reqwest::Proxy::all(format!("http://{PROXY_ADDRESS}"))?)
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&trusted)?)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("agentd/", env!("CARGO_PKG_VERSION")))
        .read_timeout(SILENCE_LIMIT)
        .build()?)
}

pub fn authorised(mut request: RequestBuilder, api: Api) -> RequestBuilder {
    if api == Api::Messages {
        request = request.header("anthropic-version", "2023-06-01");
    }

    let Ok(key) = std::env::var(KEY_VARIABLE) else { return request };
    match api {
        Api::Messages => request.header("x-api-key", key),
        Api::Chat | Api::Responses => request.bearer_auth(key),
    }
}

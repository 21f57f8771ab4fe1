//! What init is told to run.

use std::time::Duration;

use agentd_config::Profile;
use agentd_core::agent::SETTINGS_VARIABLE;
use agentd_core::container::{self, Image, JAVA_TRUST_STORE};
use agentd_core::network::proxy::NO_PROXY_VARIABLES;
use agentd_core::network::{PROXY_ADDRESS, placeholder};
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Summary;
use agentd_core::task::WAKE_FILE;
use agentd_protocol::link::Job;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// curl reads only the lower-case `http_proxy`.
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const CA_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
];
const CERTIFICATE_PLACES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// While no daemon is connected, init holds this much output before it makes writers wait.
const BACKLOG_BYTES: u64 = 64 << 20;

/// `credentials` are those that the session is to hold.
pub fn job(
    summary: &Summary,
    profile: &Profile,
    image: Image,
    credentials: Vec<NamedSecret>,
    also_masked: Vec<NamedSecret>,
) -> Job {
    let Image { mut env, user, .. } = image;
    let name = profile.name.to_string();
    env.entry("PATH".into()).or_insert(DEFAULT_PATH.into());
    env.extend([("USER".into(), name.clone()), ("LOGNAME".into(), name.clone())]);
    let uses_gateway = summary.network.mode.uses_gateway();
    let places =
        env.get("SSL_CERT_FILE").into_iter().cloned().chain(CERTIFICATE_PLACES.map(String::from));
    let image_certificates = uses_gateway.then(|| places.collect());
    if uses_gateway {
        let proxy = format!("http://{PROXY_ADDRESS}");
        for (names, value) in [
            (&PROXY_VARIABLES[..], proxy.as_str()),
            (&NO_PROXY_VARIABLES, "localhost,127.0.0.1,::1,0.0.0.0"),
            (&CA_VARIABLES, container::CA_BUNDLE),
        ] {
            env.extend(names.iter().map(|name| (name.to_string(), value.to_owned())));
        }
    }
    env.extend(
        summary
            .network
            .brokered
            .keys()
            .map(|name| (name.to_string(), placeholder(name, summary.session_id))),
    );
    env.extend(profile.env.iter().map(|(name, value)| (name.to_string(), value.clone())));
    let has_brokered_hosts = summary.network.intercepted().next().is_some();
    if has_brokered_hosts {
        // First, so that a store which the image or the profile names wins.
        let options = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        *options = format!("-Djavax.net.ssl.trustStore={JAVA_TRUST_STORE} {options}").trim().into();
    }
    env.extend(summary.agent.iter().map(|settings| {
        (SETTINGS_VARIABLE.into(), serde_json::to_string(settings).expect("they are plain data"))
    }));
    let wake = summary.task.wake.as_ref();
    let values = [
        Some(name),
        Some(summary.session_id.to_string()),
        summary.work_unit.clone(),
        summary.request.clone(),
        Some(container::home(&profile.name).display().to_string()),
        wake.map(|_| WAKE_FILE.to_owned()),
        wake.map(|wake| wake.cause.to_string()),
        summary.task.pull_branch.clone(),
    ];
    for (name, value) in container::OWN_VARIABLES.into_iter().zip(values) {
        match value {
            Some(value) => env.insert(name.into(), value),
            None => env.remove(name),
        };
    }
    Job {
        user,
        steps: profile.steps(),
        env,
        image_certificates,
        has_brokered_hosts,
        credentials,
        also_masked,
        wake: wake.map(|wake| wake.text.clone()),
        is_under_way: summary.task.is_under_way && wake.is_some(),
        timeout: Duration::from_secs_f64(summary.timeout_seconds),
        // The backlog counts against the container's memory.
        backlog_bytes: profile
            .limits
            .resources
            .memory
            .map_or(BACKLOG_BYTES, |memory| BACKLOG_BYTES.min(memory / 4)),
    }
}

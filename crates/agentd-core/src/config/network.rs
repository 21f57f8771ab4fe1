//! `network`, `budget`, a credential's `hosts`, and `[prices]`.

use std::time::Duration;

use toml::de::DeValue;

use super::Credential;
use super::reader::{Table, boolean, number, strings};
use crate::agent::Settings;
use crate::metering::{Budget, Price, Prices};
use crate::network::{Access, Mode, Names, Target};
use crate::repo::RepoUrl;
use crate::text::without_url_secrets;
use crate::units::parse_timeout;

const DEFAULT_ASK_TIMEOUT: Duration = Duration::from_secs(120);

/// Init hands over every listener in one message, which Linux limits to 253 descriptors.
const MAX_RELAYS: usize = 240;

const MODEL_KEYS: [&str; 5] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "OPENAI_API_KEY",
];

pub(super) fn each<T: std::str::FromStr<Err = String>>(value: &DeValue) -> Result<Vec<T>, String> {
    let parse = |text: &String| {
        text.parse().map_err(|problem| format!("{:?}: {problem}", without_url_secrets(text)))
    };
    strings(value)?.iter().map(parse).collect()
}

pub(super) fn hosts(value: &DeValue) -> Result<Vec<Target>, String> {
    match each(value)? {
        hosts if hosts.is_empty() => Err("name at least one host, or remove the key to give the \
                                          session the value itself"
            .into()),
        hosts => Ok(hosts),
    }
}

pub(super) fn read_access(
    profile: &mut Table,
    repo: Option<&RepoUrl>,
    credentials: &[Credential],
    model: Option<Target>,
) -> Access {
    let written = profile.table("network", "network", |table| {
        let mode = table
            .text("mode", |text| {
                text.trim()
                    .parse::<Mode>()
                    .or(Err("write public, allowlist, none or direct".into()))
            })
            .unwrap_or_default();
        let allow = table.get("allow", each).unwrap_or_default();
        let asks = table.get("ask", boolean).unwrap_or(false);
        let ask_timeout = table.text("ask_timeout", parse_timeout).unwrap_or(DEFAULT_ASK_TIMEOUT);
        if !mode.uses_gateway() && (asks || !allow.is_empty()) {
            table.refuse(
                "mode",
                "allow and ask would have no effect; use public or allowlist, or remove them",
            );
        }
        Access {
            mode,
            allow,
            ask_seconds: asks.then_some(ask_timeout.as_secs_f64()),
            ..Access::default()
        }
    });
    let brokered = credentials.iter().filter(|credential| !credential.hosts.is_empty());
    let access = Access {
        repo: repo
            .and_then(RepoUrl::endpoint)
            .and_then(|(host, port)| Target::parse(&host, port).ok()),
        brokered: brokered
            .map(|credential| (credential.name.clone(), credential.hosts.clone()))
            .collect(),
        model,
        ..written.unwrap_or_default()
    };
    if !access.mode.uses_gateway() && access.intercepted().next().is_some() {
        let what = if access.model.is_some() { "agent" } else { "a credential with hosts" };
        profile.refuse(
            "network",
            &format!("{what} needs the gateway; use the mode public or allowlist"),
        );
    }
    if Names::new(&access).relays().listeners.len() > MAX_RELAYS {
        profile.refuse(
            "network",
            &format!(
                "more than {MAX_RELAYS} entries have an unusual port; cover some with a wildcard"
            ),
        );
    }
    access
}

pub(super) fn read_budget(
    profile: &mut Table,
    credentials: &[Credential],
    prices: &Prices,
    agent: Option<&Settings>,
) -> Budget {
    let budget = profile.table("budget", "budget", |table| Budget {
        tokens: table.get("tokens", number(1.0..=1e15)).map(|tokens| tokens as u64),
        usd: table.get("usd", number(1e-9..=1e9)),
        daily_usd: table.get("daily_usd", number(1e-9..=1e9)),
    });
    let budget = budget.unwrap_or_default();
    let (held, brokered): (Vec<_>, Vec<_>) =
        credentials.iter().partition(|credential| credential.hosts.is_empty());
    let holds_a_model_key =
        held.iter().any(|credential| MODEL_KEYS.contains(&credential.name.as_str()));
    let is_metered = profile.has("agent") || !brokered.is_empty();
    if budget.is_set() && (!is_metered || holds_a_model_key) {
        profile.refuse(
            "budget",
            "this cannot be enforced, because only calls to a brokered host are metered; give the \
             model's credential hosts",
        );
    }
    let is_priced = agent.map_or(!prices.0.is_empty(), |agent| prices.find(&agent.model).is_some());
    if budget.needs_prices() && !is_priced {
        profile.refuse(
            "budget",
            "this cannot be enforced without prices; add the model under [prices]",
        );
    }
    budget
}

pub(super) fn read_prices(top: &mut Table) -> Prices {
    let prices = top.table("prices", "[prices]", |prices| {
        prices.named_tables("a price (a model's name with a dot needs quotes)", |table| {
            table.require(&["input", "output"]);
            let [input, output, cache_read, cache_write] =
                ["input", "output", "cache_read", "cache_write"]
                    .map(|key| table.get(key, number(0.0..=1e9)));
            let input = input?;
            // No provider charges more than the input's price to read its cache. Anthropic adds a
            // quarter to write it.
            Some(Price {
                input,
                output: output?,
                cache_read: cache_read.unwrap_or(input),
                cache_write: cache_write.unwrap_or(input * 1.25),
            })
        })
    });
    Prices(prices.into_iter().flatten().collect())
}

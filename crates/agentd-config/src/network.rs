//! `network`, `budget`, a credential's `hosts`, and `[prices]`.

use std::collections::BTreeSet;
use std::time::Duration;

use agentd_core::agent::Settings;
use agentd_core::metering::{Budget, Price, Prices};
use agentd_core::names::VariableName;
use agentd_core::network::{Access, Mode, Names, Target};
use agentd_core::repo::RepoUrl;
use agentd_core::text::without_url_secrets;
use agentd_core::units::parse_timeout;
use toml::de::DeValue;

use super::Credential;
use super::reader::{Table, boolean, number, strings};

const DEFAULT_ASK_TIMEOUT: Duration = Duration::from_secs(120);

/// Init hands over every listener in one message, which Linux limits to 253 descriptors.
const MAX_RELAYS: usize = 240;

pub(super) fn each<T: std::str::FromStr<Err = String>>(value: &DeValue) -> Result<Vec<T>, String> {
    let parse = |text: &String| {
        text.parse().map_err(|problem| format!("{:?}: {problem}", without_url_secrets(text)))
    };
    strings(value)?.iter().map(parse).collect()
}

pub(super) fn read_access(
    profile: &mut Table,
    repo: Option<&RepoUrl>,
    credentials: &[Credential],
    brokered_by_default: BTreeSet<VariableName>,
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
        brokered_by_default,
        model,
        ..written.unwrap_or_default()
    };
    if !access.mode.uses_gateway() && access.intercepted().next().is_some() {
        let problem = match (&access.model, access.brokered.keys().next()) {
            (None, Some(name)) => format!(
                "brokering {name} needs the gateway; use the mode public or allowlist, or write \
                 hosts = [] to give the session the value itself"
            ),
            _ => "agent needs the gateway; use the mode public or allowlist".to_owned(),
        };
        profile.refuse("network", &problem);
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
    let holds_a_model_key = held.iter().any(|credential| credential.providers().next().is_some());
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
            let mut rate = |key| table.get(key, number(0.0..=1e9));
            let (input, output) = (rate("input"), rate("output"));
            let (cache_read, cache_write) = (rate("cache_read"), rate("cache_write"));
            let (for_1h, for_12h) = (rate("cache_write_1h"), rate("cache_write_12h"));

            let usual = Price::new(input?, output?);
            Some(Price {
                cache_read: cache_read.unwrap_or(usual.cache_read),
                cache_write: cache_write.unwrap_or(usual.cache_write),
                cache_write_1h: for_1h.unwrap_or(usual.cache_write_1h),
                cache_write_12h: for_12h.unwrap_or(usual.cache_write_12h),
                ..usual
            })
        })
    });
    Prices(prices.into_iter().flatten().collect())
}

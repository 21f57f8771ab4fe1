//! `budget`. One that could not be enforced is refused.

use agentd_core::agent::Settings;
use agentd_core::metering::{Budget, Prices};

use super::credential::Credential;
use crate::reader::{Table, number};

pub(super) fn read(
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

    let is_priced = match agent {
        Some(agent) => prices.find(&agent.model).is_some(),
        None => !prices.0.is_empty(),
    };
    if budget.needs_prices() && !is_priced {
        profile.refuse(
            "budget",
            "this cannot be enforced without prices; add the model under [prices]",
        );
    }
    budget
}

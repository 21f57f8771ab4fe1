//! `network`, with what the repository, the credentials and the agent add to it.

use std::time::Duration;

use agentd_core::network::{Access, Mode, Names, Target};
use agentd_core::repo::RepoUrl;
use agentd_core::units::parse_timeout;

use super::credential::Credentials;
use crate::reader::{Table, boolean, list_of};

const DEFAULT_ASK_TIMEOUT: Duration = Duration::from_secs(120);

/// Init hands over every listener in one message, which Linux limits to 253 descriptors.
const MAX_RELAYS: usize = 240;

pub(super) fn read(
    profile: &mut Table,
    repo: Option<&RepoUrl>,
    credentials: &Credentials,
    model: Option<Target>,
) -> Access {
    let mut access = profile.table("network", "network", read_table).unwrap_or_default();
    access.repo = repo.and_then(server_of);
    access.model = model;
    access.brokered_by_default = credentials.brokered_by_default.clone();
    for credential in credentials.all.iter().filter(|credential| !credential.hosts.is_empty()) {
        access.brokered.insert(credential.name.clone(), credential.hosts.clone());
    }

    check(profile, &access);
    access
}

fn read_table(table: &mut Table) -> Access {
    let mode: Mode =
        table.choice("mode", "write public, allowlist, none or direct").unwrap_or_default();
    let allow = table.get("allow", list_of).unwrap_or_default();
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
}

fn server_of(repo: &RepoUrl) -> Option<Target> {
    let (host, port) = repo.endpoint()?;
    Target::parse(&host, port).ok()
}

fn check(profile: &Table, access: &Access) {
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

    if Names::new(access).relays().listeners.len() > MAX_RELAYS {
        profile.refuse(
            "network",
            &format!(
                "more than {MAX_RELAYS} entries have an unusual port; cover some with a wildcard"
            ),
        );
    }
}

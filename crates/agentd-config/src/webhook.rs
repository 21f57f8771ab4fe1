//! `webhook`.

use agentd_core::webhook::Webhook;
use toml::de::DeValue;

use super::credential::source_variable;
use super::reader::{Table, strings};

pub(super) fn read(profile: &mut Table, has_port: bool) -> Option<Webhook> {
    if profile.has("webhook") && !profile.has("repo") {
        profile.refuse("webhook", "this needs repo, because a delivery cannot name a repository");
    }
    if profile.has("webhook") && !has_port {
        profile.refuse("webhook", "this needs a port; set listen in [daemon]");
    }
    profile.table("webhook", "webhook", |table| {
        table.require(&["secret_source"]);
        if !table.has("senders") {
            table.refuse(
                "senders",
                "this needs senders, because anyone can open an issue on a public repository; \
                 list the logins that may start a run, or write [\"*\"]",
            );
        }
        let secret_source = table.text("secret_source", source_variable);
        let senders = table.get("senders", names);
        let [repositories, events, actions, labels] =
            ["repositories", "events", "actions", "labels"]
                .map(|key| table.get(key, names).unwrap_or_default());
        let work_unit = table.text("work_unit", |text| match text.trim() {
            path if path.split('.').any(str::is_empty) || path.contains('/') => {
                Err("write the field's keys with dots between them, such as issue.number".into())
            }
            path => Ok(path.to_owned()),
        });
        let senders =
            senders?.iter().map(|login| login.trim_start_matches('@').to_owned()).collect();
        Some(Webhook {
            secret_source: secret_source?,
            senders,
            repositories,
            events,
            actions,
            labels,
            work_unit,
        })
    })?
}

fn names(value: &DeValue) -> Result<Vec<String>, String> {
    let names: Vec<String> = strings(value)?.iter().map(|name| name.trim().to_owned()).collect();
    if names.is_empty() || names.iter().any(String::is_empty) {
        return Err("nothing could match an empty list or name".into());
    }
    Ok(names)
}

//! `webhook`.

use agentd_core::webhook::Webhook;
use toml::de::DeValue;

use crate::reader::{Table, strings};
use crate::source::source_variable;

pub(super) fn read(profile: &mut Table, has_port: bool) -> Option<Webhook> {
    if profile.has("webhook") && !profile.has("repo") {
        profile.refuse("webhook", "this needs repo, because a delivery cannot name a repository");
    }
    if profile.has("webhook") && !has_port {
        profile.refuse("webhook", "this needs a port; set listen in [daemon]");
    }
    profile.table("webhook", "webhook", read_table)?
}

fn read_table(table: &mut Table) -> Option<Webhook> {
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
    let repositories = table.get("repositories", names).unwrap_or_default();
    let events = table.get("events", names).unwrap_or_default();
    let actions = table.get("actions", names).unwrap_or_default();
    let labels = table.get("labels", names).unwrap_or_default();
    let work_unit = table.text("work_unit", field_path);

    let senders = senders?.iter().map(|login| login.trim_start_matches('@').to_owned()).collect();
    Some(Webhook {
        secret_source: secret_source?,
        senders,
        repositories,
        events,
        actions,
        labels,
        work_unit,
    })
}

fn field_path(text: &str) -> Result<String, String> {
    let path = text.trim();
    if path.split('.').any(str::is_empty) || path.contains('/') {
        return Err("write the field's keys with dots between them, such as issue.number".into());
    }
    Ok(path.to_owned())
}

fn names(value: &DeValue) -> Result<Vec<String>, String> {
    let names: Vec<String> = strings(value)?.iter().map(|name| name.trim().to_owned()).collect();
    if names.is_empty() || names.iter().any(String::is_empty) {
        return Err("nothing could match an empty list or name".into());
    }
    Ok(names)
}

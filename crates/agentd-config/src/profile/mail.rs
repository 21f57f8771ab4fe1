//! `mail`.

use agentd_core::mail::Address;
use toml::de::DeValue;

use crate::inbox::Presence;
use crate::reader::{Table, list_of};

/// The senders whose mail starts a task.
pub(super) fn read(profile: &mut Table, inbox: Presence) -> Vec<Address> {
    if profile.has("mail") {
        if !profile.has("repo") {
            profile.refuse("mail", "this needs repo, because a mail cannot name a repository");
        }
        match inbox {
            Presence::Absent => profile.refuse("mail", "this needs [inbox], with authserv_id"),
            Presence::RepliesOnly => profile.refuse(
                "mail",
                "this needs authserv_id in [inbox], because anyone can write any From address",
            ),
            Presence::Complete => {}
        }
    }

    let senders = profile.table("mail", "mail", |table| {
        table.require(&["from"]);
        table.get("from", senders)
    });
    senders.flatten().unwrap_or_default()
}

fn senders(value: &DeValue) -> Result<Vec<Address>, String> {
    let senders: Vec<Address> = list_of(value)?;
    if senders.is_empty() || senders.iter().any(|sender| sender.as_str().contains('*')) {
        return Err("list each address that may start a task; there are no patterns".into());
    }
    Ok(senders)
}

//! `agentd approvals`, `approve` and `deny`.

use agentd_core::api::Approval;
use anyhow::Result;

use super::arguments::Format;
use super::client::Client;
use super::{print, print_json, render};

pub async fn list(client: &Client, format: Format) -> Result<()> {
    let approvals: Vec<Approval> = client.get(&["approvals"], &()).await?;
    if format.json {
        return print_json(&approvals);
    }
    if approvals.is_empty() {
        return print("Nothing waits for approval.");
    }
    let row = |Approval { number, session_id, profile, target, expires }: &Approval| {
        let left = expires.since(crate::now()).as_secs();
        [
            number.to_string(),
            format!("{:.8}", session_id.to_string()),
            profile.to_string(),
            target.to_string(),
            format!("{left}s"),
        ]
    };
    let header = ["N", "SESSION", "PROFILE", "WANTS TO REACH", "REFUSED IN"].map(String::from);
    print(render::table([header].into_iter().chain(approvals.iter().map(row))))
}

pub async fn answer(client: &Client, number: u64, approves: bool) -> Result<()> {
    let (action, verdict) = if approves { ("approve", "may") } else { ("deny", "may not") };
    let Approval { session_id, target, .. } =
        client.post(&["approvals", &number.to_string(), action], &()).await?;
    print(format!("Session {session_id} {verdict} reach {target}."))
}

//! Commands that steer the daemon and answer its sessions.

use agentd_core::publish::Status;
use agentd_core::talk::Say;
use agentd_core::text::{count, printable, shorten};
use agentd_protocol::api::{
    Approval, ApprovalSubject, PauseRequest, Paused, Reloaded, Said, Session, WebAccess,
};
use anyhow::{Context, Result, ensure};

use super::arguments::Format;
use super::client::Client;
use super::{print, print_json, render, tell};

pub async fn approvals(client: &Client, format: Format) -> Result<()> {
    let approvals: Vec<Approval> = client.get(&["approvals"], &()).await?;
    if format.json {
        return print_json(&approvals);
    }
    if approvals.is_empty() {
        return print("Nothing waits for approval.");
    }
    let row = |Approval { number, session_id, profile, subject }: &Approval| {
        let left = if let ApprovalSubject::Connection { expires, .. } = subject {
            format!("{}s", expires.since(crate::now()).as_secs())
        } else {
            "-".into()
        };
        [
            number.to_string(),
            format!("{:.8}", session_id.to_string()),
            profile.to_string(),
            subject.to_string(),
            left,
        ]
    };
    let header = ["N", "SESSION", "PROFILE", "WANTS TO", "REFUSED IN"].map(String::from);
    print(render::table([header].into_iter().chain(approvals.iter().map(row))))
}

pub async fn answer(client: &Client, number: u64, approves: bool) -> Result<()> {
    let (action, verdict) = if approves { ("approve", "may") } else { ("deny", "may not") };
    let Approval { session_id, subject, .. } =
        client.post_once(&["approvals", &number.to_string(), action], &()).await?;
    match subject {
        ApprovalSubject::Publish { .. } if approves => {
            report_push(&client.session(&session_id.to_string()).await?)
        }
        subject => print(format!("Session {session_id} {verdict} {subject}.")),
    }
}

pub async fn publish(client: &Client, id: &str) -> Result<()> {
    report_push(&client.post_once(&["sessions", id, "publish"], &()).await?)
}

fn report_push(Session { summary, publication, .. }: &Session) -> Result<()> {
    let publication = publication.as_ref().context("the session has nothing to publish")?;
    let sentence = publication.sentence(summary);
    ensure!(
        matches!(publication.status, Status::Published | Status::Pushing | Status::Waiting { .. }),
        sentence
    );
    print(format!("Session {}: {}.", summary.short_id(), printable(&sentence)))
}

pub async fn say(client: &Client, id: &str, text: String) -> Result<()> {
    match client.post_once(&["sessions", id, "say"], &Say { text, ..Say::default() }).await? {
        Said { answers: Some(question) } => {
            print(format!("Answered: {}", printable(&shorten(&question, 200))))
        }
        Said { answers: None } => print("No question waits, so it is in the session's inbox."),
    }
}

pub async fn reload(client: &Client) -> Result<()> {
    let Reloaded { profiles, needs_restart, warnings } = client.post(&["reload"], &()).await?;
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    print(format!(
        "Reloaded, with {}. Running sessions keep their settings.",
        count(profiles, "profile")
    ))?;
    needs_restart
        .iter()
        .try_for_each(|key| print(format!("The new {key} needs a restart of the daemon.")))
}

pub async fn pause(client: &Client, action: &str, profile: Option<String>) -> Result<()> {
    let paused: Paused = client.post(&[action], &PauseRequest { profile }).await?;
    print(render::paused(&paused).unwrap_or("No schedule is paused.".into()))
}

/// The token is in the link's fragment, which a browser sends to no server and no proxy's log.
pub async fn web(client: &Client, only_token: bool, replaces: bool, format: Format) -> Result<()> {
    let access: WebAccess = match replaces {
        true => client.post_once(&["web"], &()).await?,
        false => client.get(&["web"], &()).await?,
    };
    match access {
        _ if format.json => print_json(&access),
        WebAccess { token, .. } if only_token => print(token),
        WebAccess { url, token } => print(format!("{url}#token={token}")),
    }
}

//! Commands that steer the daemon and answer its sessions.

use agentd_core::publish::Status;
use agentd_core::talk::Say;
use agentd_core::text::{count, printable, shorten};
use agentd_protocol::api::{
    Approval, ApprovalSubject, PauseRequest, Paused, Reloaded, Said, Session, WebAccess,
};
use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use crate::arguments::{Format, Target};
use crate::client::Client;
use crate::clock::now;
use crate::console::{print, print_json, tell};
use crate::render;

pub async fn approvals(client: &Client, format: Format) -> Result<()> {
    let approvals: Vec<Approval> = client.get(&["approvals"], &()).await?;
    if format.json {
        return print_json(&approvals);
    }
    if approvals.is_empty() {
        return print("Nothing waits for approval.");
    }

    let header = ["N", "SESSION", "PROFILE", "WANTS TO", "REFUSED IN"];
    print(render::table_with_header(header, approvals.iter().map(approval_row)))
}

fn approval_row(Approval { number, session_id, profile, subject }: &Approval) -> [String; 5] {
    let time_left = match subject {
        ApprovalSubject::Connection { expires, .. } => {
            format!("{}s", expires.since(now()).as_secs())
        }
        _ => "-".into(),
    };
    [
        number.to_string(),
        render::short_id(*session_id),
        profile.to_string(),
        subject.to_string(),
        time_left,
    ]
}

pub async fn approve(client: &Client, number: u64) -> Result<()> {
    let Approval { session_id, subject, .. } =
        client.post_once(&["approvals", &number.to_string(), "approve"], &()).await?;

    if let ApprovalSubject::Publish { .. } = subject {
        let session = client.session(&session_id.to_string()).await?;
        return report_push(&session);
    }
    print(format!("Session {session_id} may {subject}."))
}

pub async fn deny(client: &Client, number: u64) -> Result<()> {
    let Approval { session_id, subject, .. } =
        client.post_once(&["approvals", &number.to_string(), "deny"], &()).await?;
    print(format!("Session {session_id} may not {subject}."))
}

pub fn report_push(Session { summary, publication, .. }: &Session) -> Result<()> {
    let publication = publication.as_ref().context("the session has nothing to publish")?;
    let sentence = publication.sentence(summary);
    ensure!(
        matches!(publication.status, Status::Published | Status::Pushing | Status::Waiting { .. }),
        sentence
    );
    print(format!("Session {}: {}.", summary.short_id(), printable(&sentence)))
}

pub async fn say(client: &Client, target: &Target, text: String) -> Result<()> {
    print(printable(&deliver(client, target, text).await?))
}

/// Returns a sentence about what became of the text.
pub async fn deliver(client: &Client, target: &Target, text: String) -> Result<String> {
    // By the time of a repeat, `last` may mean another.
    let id = client.resolve(target).await?.summary.session_id.to_string();
    let message = Say { text, message_id: Some(Uuid::new_v4()), ..Say::default() };
    let Said { answers, woke } = client.post(&[target.collection(), &id, "say"], &message).await?;

    let answered = answers.map(|question| format!("Answered: {}", shorten(&question, 200)));
    Ok(match (answered, woke) {
        (Some(answered), Some(next)) => format!("{answered} (the task goes on as session {next})"),
        (Some(answered), None) => answered,
        (None, Some(next)) => format!("Woke the task, which goes on as session {next}."),
        (None, None) => "No question waits, so it is in the task's inbox.".into(),
    })
}

pub async fn reload(client: &Client) -> Result<()> {
    let Reloaded { profiles, needs_restart, warnings } = client.post(&["reload"], &()).await?;
    for warning in warnings {
        tell(&format!("warning: {warning}"));
    }

    let profiles = count(profiles, "profile");
    print(format!("Reloaded, with {profiles}. Running sessions keep their settings."))?;
    for key in needs_restart {
        print(format!("The new {key} needs a restart of the daemon."))?;
    }
    Ok(())
}

pub async fn pause(client: &Client, profile: Option<String>) -> Result<()> {
    report_pauses(&client.post(&["pause"], &PauseRequest { profile }).await?)
}

pub async fn unpause(client: &Client, profile: Option<String>) -> Result<()> {
    report_pauses(&client.post(&["unpause"], &PauseRequest { profile }).await?)
}

fn report_pauses(paused: &Paused) -> Result<()> {
    print(render::paused(paused).unwrap_or("No schedule is paused.".into()))
}

pub async fn web(client: &Client, only_token: bool, new_token: bool, format: Format) -> Result<()> {
    let access: WebAccess = if new_token {
        client.post_once(&["web"], &()).await?
    } else {
        client.get(&["web"], &()).await?
    };

    if format.json {
        print_json(&access)
    } else if only_token {
        print(access.token)
    } else {
        // A browser sends a link's fragment to no server and no proxy's log.
        print(format!("{}#token={}", access.url, access.token))
    }
}

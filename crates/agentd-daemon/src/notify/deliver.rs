//! One attempt to hand one notice over.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use agentd_config::{Channel, Config, Format};
use agentd_host::child::{self, Child};
use agentd_protocol::notice::Notice;
use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;

use super::email;
use crate::store::mail::MailStore;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub async fn deliver(
    channel: &Channel,
    notice: &Notice,
    config: &Config,
    mail: &MailStore,
) -> Result<()> {
    let delivery = async {
        match channel {
            // Without the URL, which may be the secret.
            Channel::Webhook { url, format } => Ok(post(url.expose(), *format, notice)
                .await
                .map_err(reqwest::Error::without_url)?
                .context("the webhook redirects; write its final address")?),
            Channel::Command(words) => run(words, notice, &config.folder).await,
            Channel::Email(email) => {
                email::send(email, notice, config.inbox.as_ref(), mail.key().await?).await
            }
        }
    };
    tokio::time::timeout(TIME_LIMIT, delivery)
        .await
        .context("the receiver did not answer within a minute")?
}

/// `None` for a redirect, which would turn the POST into a GET.
async fn post(url: &str, format: Format, notice: &Notice) -> reqwest::Result<Option<()>> {
    let request =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?.post(url);
    let request = match format {
        Format::Json => request.json(notice),
        Format::Slack => request.json(&serde_json::json!({ "text": notice.chat_text() })),
        Format::Ntfy => request
            .header("title", notice.title())
            .header("content-type", "text/plain")
            .body(notice.body()),
    };
    Ok(request.send().await?.error_for_status()?.status().is_success().then_some(()))
}

async fn run(words: &[String], notice: &Notice, folder: &Path) -> Result<()> {
    let mut command = child::command(&words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child =
        Child::spawn(&mut command).with_context(|| format!("cannot run {}", words[0]))?;
    // A command need not read it.
    let _ = child.stdin().write_all((serde_json::to_string(notice)? + "\n").as_bytes()).await;
    let status = child.wait().await?;
    ensure!(status.success(), "{} ended with {status}", words[0]);
    Ok(())
}

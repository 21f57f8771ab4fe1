//! Follows a running session: stores its output, and waits for its report.

use std::io::{self, ErrorKind};
use std::time::Duration;

use agentd_core::lifecycle::Event;
use agentd_core::report::Report;
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, GRACE, ToInit};
use anyhow::{Context, Result};
use serde_json::json;

use super::link::{Link, is_nobody_there};
use super::{Container, Session};

/// Init keeps the deadline and the grace itself. This much later, it is taken for stuck.
const SLACK: Duration = Duration::from_secs(20);

impl Session {
    pub(super) async fn watch(&mut self, is_stopping: bool) -> Event {
        if let Some(link) = self.link.as_mut().filter(|_| std::mem::take(&mut self.is_set_up)) {
            if is_stopping {
                return Event::NeverStarted;
            }
            link.send(ToInit::Start);
            self.note("started", json!({ "commit": self.entry.summary.commit }));
            let (session_id, profile) = (self.id(), &self.entry.summary.profile);
            tracing::info!(
                event = "runner.session_started", %session_id, %profile, "session started"
            );
        }
        let timeout = if is_stopping {
            Duration::ZERO
        } else {
            Duration::from_secs_f64(self.entry.summary.timeout_seconds)
        };
        let event = tokio::time::timeout(timeout + GRACE + SLACK, self.follow(is_stopping))
            .await
            .unwrap_or(Event::Overdue);
        // Init is released only after this, so even a restart loses no output to a full disk.
        while let Err(error) = self.store_output() {
            self.pause_after(&error).await;
        }
        if matches!(event, Event::Reported(_)) {
            self.container = Container::Quiet;
        }
        event
    }

    async fn follow(&mut self, is_stopping: bool) -> Event {
        loop {
            if let Some(report) = &self.report {
                return Event::Reported(report.clone());
            }
            let mut link = match self.link.take() {
                Some(link) => link,
                None => match self.reconnect().await {
                    Ok(link) => link,
                    Err(event) => return event,
                },
            };
            if is_stopping {
                link.send(ToInit::Stop);
            }
            self.link = Some(link);
            if !is_stopping && let Err(error) = self.restore_network().await {
                let (session_id, profile) = (self.id(), &self.entry.summary.profile);
                tracing::error!(
                    event = "runner.no_network", %session_id, %profile,
                    cause = format!("{error:#}"),
                    "the adopted session has no network; trying again"
                );
                self.link = None;
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            match self.relay().await {
                Ok(report) => self.report = Some(report),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Event::Vanished(format!("init cannot be understood: {error}"));
                }
                Err(_) => self.link = None,
            }
        }
    }

    async fn reconnect(&mut self) -> Result<Link, Event> {
        loop {
            let error = match Link::reconnect(&self.folder).await {
                Ok((link, None)) => {
                    (self.link, self.credentials) = (Some(link), Some(Vec::new()));
                    return Err(Event::NeverStarted);
                }
                Ok((mut link, credentials)) => match self.output().map(|log| log.position()) {
                    Ok(position) => {
                        self.credentials = credentials;
                        self.unstored.clear();
                        self.note("adopted", json!({}));
                        link.send(ToInit::Ack(position));
                        return Ok(link);
                    }
                    Err(error) => error,
                },
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(Event::Vanished(format!("the session cannot be adopted: {error}")));
                }
                Err(error) if is_nobody_there(&error) => {
                    let name = self.container_name();
                    let fate =
                        tokio::time::timeout(SLACK / 4, self.daemon.podman.fate(&name)).await;
                    let detail = fate
                        .ok()
                        .and_then(Result::ok)
                        .flatten()
                        .map(|fate| format!(" ({fate})"))
                        .unwrap_or_default();
                    return Err(Event::Vanished(format!(
                        "the container vanished before the session ended, as in a reboot{detail}"
                    )));
                }
                Err(error) => error.into(),
            };
            self.pause_after(&error).await;
        }
    }

    /// An error means that the connection is broken.
    async fn relay(&mut self) -> io::Result<Report> {
        loop {
            let retry_in = self.store_output().err().map(|error| self.note_failure(&error));
            let link = self.link.as_mut().ok_or(ErrorKind::NotConnected)?;
            let mut next = match retry_in {
                Some(pause) => {
                    tokio::time::timeout(pause, link.receive()).await.ok().transpose()?
                }
                None => Some(link.receive().await?),
            };
            while let Some(frame) = next {
                match frame {
                    Frame::Output(chunk) => self.unstored.push_back(chunk),
                    Frame::Message(FromInit::Step(step)) => {
                        self.note("step", json!({ "step": step.to_string() }))
                    }
                    Frame::Message(FromInit::Ended(report)) => return Ok(report),
                    Frame::Message(FromInit::Hello { .. }) => {}
                }
                next = self.link.as_mut().map(Link::take).transpose()?.flatten();
            }
        }
    }

    fn store_output(&mut self) -> Result<()> {
        let Some(end) = self.unstored.back().map(|chunk| chunk.end()) else { return Ok(()) };
        while let Some(chunk) = self.unstored.front().cloned() {
            self.output()?.append(&chunk).context("cannot write output.log")?;
            self.unstored.pop_front();
        }
        self.link.iter_mut().for_each(|link| link.send(ToInit::Ack(end)));
        self.recovered();
        *self.last_sign_of_life.lock().unwrap() = std::time::Instant::now();
        self.live.status.send_if_modified(|status| std::mem::take(&mut status.is_stalled));
        self.publish_output()
    }
}

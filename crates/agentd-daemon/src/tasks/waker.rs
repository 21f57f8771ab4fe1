//! Releases held sessions when their time has come, or the tasks that they wait for.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::names::SessionId;
use agentd_core::task::{Cause, TaskId, Wait, Wake};
use agentd_core::units::Timestamp;
use anyhow::Result;

use super::concerns::Concerns;
use super::views::TaskViews;
use crate::clock::{now, sleep_until};
use crate::live::{LiveSessions, TaskEvents};
use crate::queue::Intake;
use crate::store::ledger::{Change, Entry, Ledger, PAGE_ENTRIES, TaskIndex};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct Waker {
    pub ledger: Ledger,
    pub live: Arc<LiveSessions>,
    pub events: Arc<TaskEvents>,
    pub intake: Arc<Intake>,
    pub views: Arc<TaskViews>,
    pub concerns: Arc<Concerns>,
}

impl Waker {
    /// It sleeps until a task changes, or until the earliest time that any task waits for.
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.events.listen();
        // At first and after a failure, any task may have changed.
        let mut changed = None;
        loop {
            let next_look = match self.look(changed).await {
                Ok(next_look) => next_look,
                Err(error) => {
                    let cause = format!("{error:#}");
                    tracing::error!(
                        event = "task.not_woken",
                        cause,
                        "cannot wake tasks; trying again"
                    );
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    changed = None;
                    continue;
                }
            };
            changed = Some(tokio::select! {
                tasks = changes.next() => tasks,
                () = sleep_until(next_look.map(Timestamp::utc).unwrap_or_default()), if next_look.is_some() => Vec::new(),
            });
        }
    }

    /// Returns when to look again, even if nothing changes.
    async fn look(&self, changed: Option<Vec<TaskId>>) -> Result<Option<Timestamp>> {
        let (index, now) = (TaskIndex(&self.ledger), now());
        for page in index.ready(changed.clone(), now).await?.chunks(PAGE_ENTRIES) {
            self.release(page).await?;
        }
        self.tell_followers_clients(&changed.unwrap_or_default()).await?;

        let concern_due = self.concerns.review().await?;
        Ok(index.next_due(now).await?.into_iter().chain(concern_due).min())
    }

    async fn release(&self, ids: &[SessionId]) -> Result<()> {
        let turn = self.intake.turn().await;
        let mut entries = self.ledger.get_all(ids.to_vec()).await?;
        // A message or a stop may have come first.
        entries.retain(|entry| entry.hold.is_some());

        for entry in &mut entries {
            if let Some(wake) = self.wake_for(entry).await? {
                entry.summary.task.wake = Some(wake);
            }
        }
        self.intake.release(turn, entries, Change::default()).await?;
        Ok(())
    }

    async fn wake_for(&self, held: &Entry) -> Result<Option<Wake>> {
        Ok(match held.wait() {
            Some(wait @ Wait::Time { .. }) => {
                let text = format!("The time that the task waited for has come: {}.", wait.text());
                Some(Wake::new(Cause::Time, text))
            }
            Some(Wait::Children { tasks }) => Some(self.concerns.wake_about(tasks).await?),
            _ => None,
        })
    }

    /// Whoever waits for a follower hears that its predecessor has failed.
    async fn tell_followers_clients(&self, changed: &[TaskId]) -> Result<()> {
        for id in TaskIndex(&self.ledger).waiting_for(changed).await? {
            let Some(live) = self.live.get(id) else { continue };
            let Some(entry) = self.ledger.get(id).await? else { continue };
            let waits_for = self.views.session(entry).await?.waits_for;
            if let Some(waits_for) = waits_for.filter(|waits_for| waits_for.needs_operator) {
                live.report(waits_for.sentence(id));
            }
        }
        Ok(())
    }
}

//! Tasks that the agent starts in other profiles.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use agentd_core::task::TaskId;
use agentd_guest::talk::{self, Child, Patience};
use agentd_host::blocking;
use agentd_protocol::talk::Park;
use anyhow::Result;
use uuid::Uuid;

use super::jobs::Jobs;
use super::parking::{Parking, park};

/// For news that the daemon has already, even if `park_after` is 0.
const TIME_TO_REPLY: Duration = Duration::from_millis(250);
/// The same after a wake, when it very likely has some.
const TIME_TO_REPLY_AFTER_A_WAKE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Children {
    /// Those whose end the model has not heard of.
    pub open: BTreeSet<TaskId>,
    /// The next wait is one that an earlier session began.
    pub is_repeating: bool,
    is_warned_of: bool,
}

impl Children {
    pub async fn start(
        &mut self,
        id: Uuid,
        profile: String,
        request: String,
        title: Option<String>,
    ) -> Result<String> {
        let title = title.filter(|title| !title.trim().is_empty());
        let child = blocking(move || talk::spawn(id, &profile, &request, title.as_deref())).await?;
        self.open.insert(child);
        self.is_warned_of = false;
        Ok(format!("Started task {child}."))
    }

    pub async fn wait(
        &mut self,
        mut ids: Vec<String>,
        parking: Parking,
        jobs: &mut Jobs,
    ) -> Result<String> {
        if ids.is_empty() {
            ids = self.open_ids();
        }
        let is_repeat = std::mem::take(&mut self.is_repeating);
        let least = if is_repeat { TIME_TO_REPLY_AFTER_A_WAKE } else { TIME_TO_REPLY };

        let patience = Patience::default();
        let mut waiting = pin!(news_of(ids.clone(), patience.clone()));
        let mut news = tokio::select! {
            news = &mut waiting => news,
            () = parking.at_least(least).due(jobs) => {
                // News that has come all the same is taken, with its work.
                patience.end();
                waiting.await
            }
        };
        if matches!(news, Err(talk::Error::GaveUp)) {
            park(Park::Children(ids.clone())).await?;
            news = news_of(ids, Patience::default()).await;
        }

        let children = news?;
        for Child { news, .. } in &children {
            if news.state.is_open() {
                self.open.insert(news.task_id);
            } else {
                self.open.remove(&news.task_id);
            }
        }
        Ok(Child::describe_all(&children))
    }

    pub async fn say(&mut self, id: Uuid, child: String, text: String) -> Result<String> {
        let task_id = child.parse::<TaskId>().ok();
        let said = blocking(move || talk::say(id, &child, &text)).await?;
        self.open.extend(task_id);
        Ok(if said.is_empty() { "Sent.".into() } else { said.join("\n") })
    }

    pub async fn stop(&mut self, child: String) -> Result<String> {
        let prefix = child.clone();
        blocking(move || talk::stop(&child)).await?;
        self.open.retain(|id| !id.to_string().starts_with(&prefix));
        Ok("It is being stopped.".into())
    }

    /// Once, since the model may mean to leave them.
    pub fn warn_of_open(&mut self) -> Option<String> {
        if self.open.is_empty() || std::mem::replace(&mut self.is_warned_of, true) {
            return None;
        }
        Some(format!(
            "You have not seen the end of these tasks, and their work is not in yours: {}. \
             wait_tasks waits for them, and stop_task stops one. ",
            self.open_ids().join(", ")
        ))
    }

    fn open_ids(&self) -> Vec<String> {
        self.open.iter().map(TaskId::to_string).collect()
    }
}

async fn news_of(ids: Vec<String>, patience: Patience) -> Result<Vec<Child>, talk::Error> {
    blocking(move || talk::wait(&ids, true, &patience)).await
}

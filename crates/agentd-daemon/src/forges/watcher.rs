//! Follows one profile's forge: looks at each poll, and attends to threads as their tasks change.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Profile;
use agentd_core::forge::{Key, Location, Settings};
use agentd_core::names::ProfileName;
use agentd_core::task::TaskId;
use agentd_core::units::Timestamp;
use agentd_forge::Error;
use anyhow::Result;
use tokio::sync::mpsc::UnboundedReceiver;

use super::agenda::Agenda;
use super::clerk;
use super::lookout::Lookout;
use super::site::{ForgeParts, Site};
use super::trouble::Trouble;
use crate::clock::{now, sleep_until};
use crate::store::threads::ThreadStore;

const LEAST_BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// By then the forge is most likely down, and the other threads wait for the next look.
const MOST_FAILURES_IN_A_ROW: usize = 3;

/// A webhook does not say what to ask about, so its look takes more turns.
const TURNS_AFTER_WEBHOOK: usize = 6;

pub enum Prompt {
    Task(Key, TaskId),
    Webhook,
    Reload,
}

pub struct Watcher {
    parts: Arc<ForgeParts>,
    agenda: Agenda,
    lookout: Lookout,
    trouble: Trouble,
    last_look: Option<Timestamp>,
    has_webhook_rung: bool,
}

impl Watcher {
    pub async fn load(parts: Arc<ForgeParts>, store: ThreadStore, mut trouble: Trouble) -> Self {
        let agenda = loop {
            match Agenda::load(store.clone()).await {
                Ok(agenda) => break agenda,
                Err(error) => trouble.note(&parts, &error).await,
            }
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        };
        let lookout = Lookout::new(&store);
        Self { parts, agenda, lookout, trouble, last_look: None, has_webhook_rung: false }
    }

    /// It ends once the profile has another forge, or none.
    pub async fn run(
        mut self,
        name: &ProfileName,
        location: &Location,
        mut prompts: UnboundedReceiver<Prompt>,
    ) {
        loop {
            let config = self.parts.intake.config.get();
            let Ok(profile @ Profile { forge: Some(settings), .. }) = config.profile(name.as_str())
            else {
                return;
            };
            if settings.location != *location {
                return;
            }

            if let Err(error) = self.round(profile, settings).await {
                self.trouble.note(&self.parts, &error).await;
            }
            tokio::select! {
                () = sleep_until(self.next_look(settings).utc()) => {}
                prompt = prompts.recv() => match prompt {
                    Some(prompt) => self.take(prompt),
                    None => return,
                },
            }
            while let Ok(prompt) = prompts.try_recv() {
                self.take(prompt);
            }
        }
    }

    fn take(&mut self, prompt: Prompt) {
        match prompt {
            Prompt::Task(key, task) => self.agenda.note_task(key, task),
            Prompt::Webhook => self.has_webhook_rung = true,
            Prompt::Reload => self.last_look = None,
        }
    }

    fn next_look(&self, settings: &Settings) -> Timestamp {
        let pause = if self.has_webhook_rung { LEAST_BETWEEN_LOOKS } else { settings.poll };
        // The clock may have been set back.
        let last_look = self.last_look.filter(|last| *last <= now());
        last_look.map_or_else(now, |last| last.plus(pause))
    }

    async fn round(&mut self, profile: &Profile, settings: &Settings) -> Result<()> {
        let is_look = self.next_look(settings) <= now();
        let mut turns = 1;
        if is_look {
            self.last_look = Some(now());
            if std::mem::take(&mut self.has_webhook_rung) {
                turns = TURNS_AFTER_WEBHOOK;
            }
        }

        let parts = Arc::clone(&self.parts);
        let client = parts.clients.of(profile)?;
        let site = Site { parts: &parts, profile, settings, client: &client };
        if !is_look {
            return client.politely(self.attend_to_all(site)).await;
        }
        client.politely(self.look(site, turns)).await?;
        self.trouble.end();
        Ok(())
    }

    /// What the list shows does not wait for the probes, and neither fails for the other.
    async fn look(&mut self, site: Site<'_>, turns: usize) -> Result<()> {
        self.lookout.list_changes(site, &mut self.agenda).await?;
        self.agenda.take_up_again();
        let attended = self.attend_to_all(site).await;
        if attended.as_ref().is_err_and(holds_for_all) {
            return attended;
        }

        let probed = self.lookout.probe(site, &mut self.agenda, turns).await;
        if probed.as_ref().is_err_and(holds_for_all) {
            return probed;
        }
        self.attend_to_all(site).await?;
        self.lookout.store_cursor(&self.agenda).await?;
        attended.and(probed)
    }

    async fn attend_to_all(&mut self, site: Site<'_>) -> Result<()> {
        let mut result = Ok(());
        let mut failures_in_a_row = 0;
        while let Some((key, mut item)) = self.agenda.take_next() {
            let attended = clerk::attend(site, &mut self.agenda, key, &mut item).await;
            if !matches!(attended, Ok(true)) {
                self.agenda.put_off(key, item);
            }

            failures_in_a_row = if attended.is_ok() { 0 } else { failures_in_a_row + 1 };
            match attended {
                Err(error)
                    if holds_for_all(&error) || failures_in_a_row == MOST_FAILURES_IN_A_ROW =>
                {
                    return Err(error);
                }
                Err(error) => result = Err(error),
                Ok(_) => {}
            }
        }
        result
    }
}

/// Any other failure may be only one thread's.
fn holds_for_all(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(Error::Away { retry_after: Some(_), .. } | Error::ShutOut(_))
    )
}

//! Keeps a watcher for each profile with a forge, and tells each of its tasks' changes.

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};

use agentd_config::Profile;
use agentd_core::forge::Key;
use agentd_core::names::ProfileName;
use agentd_core::task::TaskId;
use agentd_protocol::api::TaskFilter;
use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::site::ForgeParts;
use super::trouble::Trouble;
use super::watcher::{Prompt, Watcher};
use crate::background::keep_trying;
use crate::store::ledger::{Entry, PAGE_ENTRIES, TaskIndex};
use crate::store::threads::ThreadStore;

pub struct Forges {
    parts: Arc<ForgeParts>,
    watchers: Mutex<HashMap<ProfileName, Handle>>,
}

struct Handle {
    prompts: mpsc::UnboundedSender<Prompt>,
    trouble: watch::Receiver<Option<String>>,
}

impl Forges {
    pub fn new(parts: ForgeParts) -> Self {
        Self { parts: Arc::new(parts), watchers: Mutex::default() }
    }

    pub fn look_soon(&self, profile: &ProfileName) {
        self.prompt(profile, Prompt::Webhook);
    }

    /// Why the profile's last look has failed, if it has.
    pub fn trouble(&self, profile: &ProfileName) -> Option<String> {
        self.watchers.lock().unwrap().get(profile)?.trouble.borrow().clone()
    }

    /// How many of the profile's pull requests were open at the last look.
    pub async fn count_open(&self, profile: &Profile) -> Result<usize> {
        let Some(settings) = &profile.forge else { return Ok(0) };
        let store = ThreadStore::of(&self.parts.state, &profile.name, &settings.location);
        Ok(store.active().await?.iter().filter(|thread| thread.open_pull().is_some()).count())
    }

    pub async fn run(self: Arc<Self>) {
        let mut configs = self.parts.intake.config.subscribe();
        let mut changes = self.parts.intake.queue.events.listen();
        let mut running = JoinSet::new();
        self.start_missing(&mut running).await;

        loop {
            tokio::select! {
                tasks = changes.next() => self.pass_on(&tasks).await,
                _ = configs.changed() => {
                    for handle in self.watchers.lock().unwrap().values() {
                        let _ = handle.prompts.send(Prompt::Reload);
                    }
                    self.start_missing(&mut running).await;
                }
                Some(ended) = running.join_next() => {
                    let name = ended.unwrap_or_else(|error| resume_unwind(error.into_panic()));
                    self.watchers.lock().unwrap().remove(&name);
                    self.start_missing(&mut running).await;
                }
            }
        }
    }

    async fn start_missing(&self, running: &mut JoinSet<ProfileName>) {
        for profile in &self.parts.intake.config.get().profiles {
            let Some(settings) = &profile.forge else { continue };
            let name = profile.name.clone();
            if self.watchers.lock().unwrap().contains_key(&name) {
                continue;
            }

            let (prompts, inbox) = mpsc::unbounded_channel();
            let (cause, trouble) = watch::channel(None);
            self.watchers.lock().unwrap().insert(name.clone(), Handle { prompts, trouble });
            let (parts, location) = (Arc::clone(&self.parts), settings.location.clone());
            running.spawn(async move {
                let store = ThreadStore::of(&parts.state, &name, &location);
                let watcher = Watcher::load(parts, store, Trouble::new(name.clone(), cause)).await;
                watcher.run(&name, &location, inbox).await;
                name
            });

            // An open task may have no thread yet.
            let open = TaskFilter { profile: Some(profile.name.clone()), ..TaskFilter::default() };
            let index = TaskIndex(&self.parts.intake.ledger);
            self.pass_on(&keep_trying(|| index.ids(open.clone())).await.unwrap_or_default()).await;
        }
    }

    async fn pass_on(&self, tasks: &[TaskId]) {
        if self.watchers.lock().unwrap().is_empty() {
            return;
        }
        let config = self.parts.intake.config.get();
        let index = TaskIndex(&self.parts.intake.ledger);

        for page in tasks.chunks(PAGE_ENTRIES) {
            for Entry { summary, .. } in
                keep_trying(|| index.latest_of(page)).await.unwrap_or_default()
            {
                let profile = config.profile(summary.profile.as_str()).ok();
                let settings = profile.and_then(|profile| profile.forge.as_ref());
                if summary.task.pull_branch.is_some()
                    && settings.is_some_and(|settings| settings.location.is_of(&summary.repo_url))
                {
                    self.prompt(
                        &summary.profile,
                        Prompt::Task(Key::of(&summary), summary.task_id()),
                    );
                }
            }
        }
    }

    fn prompt(&self, profile: &ProfileName, prompt: Prompt) {
        if let Some(handle) = self.watchers.lock().unwrap().get(profile) {
            let _ = handle.prompts.send(prompt);
        }
    }
}

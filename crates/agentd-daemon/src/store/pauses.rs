//! Which schedules, webhooks and mail are held, across restarts.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::Config;
use agentd_core::names::ProfileName;
use agentd_host::{blocking, file};
use agentd_protocol::api::Paused;
use anyhow::{Context, Result};
use tokio::sync::{Mutex, watch};

pub struct Pauses {
    path: PathBuf,
    current: watch::Sender<Paused>,
    /// Changes take turns, and readers never wait for the disk.
    writing: Arc<Mutex<()>>,
}

impl Pauses {
    /// If the file cannot be read or understood, holding everything is the safe guess.
    pub fn recall(path: PathBuf) -> Self {
        let everything = Paused { all: true, ..Paused::default() };
        let paused = match std::fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json).unwrap_or(everything),
            Err(error) if error.kind() == ErrorKind::NotFound => Paused::default(),
            Err(_) => everything,
        };
        Self { path, current: watch::Sender::new(paused), writing: Arc::default() }
    }

    pub fn current(&self) -> Paused {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Paused> {
        self.current.subscribe()
    }

    pub fn holds(&self, profile: &ProfileName) -> bool {
        let paused = self.current.borrow();
        paused.all || paused.profiles.contains(profile)
    }

    /// Without a name, all profiles.
    pub async fn pause(&self, name: Option<ProfileName>) -> Result<Paused> {
        let pause = |paused: &mut Paused| match name {
            None => paused.all = true,
            Some(name) => paused.profiles.extend([name]),
        };
        self.change(pause).await
    }

    /// Without a name, all profiles. With one, the others of `config` stay as they are.
    pub async fn unpause(&self, name: Option<ProfileName>, config: &Config) -> Result<Paused> {
        let unpause = |paused: &mut Paused| {
            let Some(name) = name else { return *paused = Paused::default() };
            if std::mem::take(&mut paused.all) {
                paused.profiles.extend(config.profiles.iter().map(|profile| profile.name.clone()));
            }
            paused.profiles.remove(&name);
        };
        self.change(unpause).await
    }

    async fn change(&self, change: impl FnOnce(&mut Paused)) -> Result<Paused> {
        let turn = Arc::clone(&self.writing).lock_owned().await;
        let mut paused = self.current();
        change(&mut paused);

        let (path, current) = (self.path.clone(), self.current.clone());
        let stored = blocking(move || {
            let _turn = turn;
            file::replace_durably(&path, 0o600, &serde_json::to_vec(&paused)?)?;
            current.send_replace(paused.clone());
            anyhow::Ok(paused)
        });
        stored.await.context("cannot write to the state folder")
    }
}

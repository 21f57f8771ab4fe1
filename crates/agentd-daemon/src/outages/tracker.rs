//! Keeps the board of outages, with its one timer and its file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outage::{Board, Obstacle, Outage, Run, Sighting};
use agentd_core::outcome::Ending;
use agentd_core::repo::RepoUrl;
use agentd_core::units::Timestamp;
use tokio::sync::{Notify, watch};

use super::file;
use super::gate::Gate;
use super::needs::Needs;
use crate::clock::{now, sleep_until};
use crate::config::CurrentConfig;

pub struct Outages {
    path: PathBuf,
    config: CurrentConfig,
    board: Mutex<Board>,
    /// Wakes [`Self::run`].
    changed: Notify,
    news: watch::Sender<()>,
}

impl Outages {
    pub fn recall(path: PathBuf, config: CurrentConfig) -> Self {
        let mut board = file::recall(&path);
        board.advance(now());
        let board = Mutex::new(board);
        Self { path, config, board, changed: Notify::new(), news: watch::Sender::default() }
    }

    /// Changes when what waits should be asked about again.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate { board: self.board(), changed: &self.changed, needs: Needs::new(self.config.get()) }
    }

    /// Whether a session's push may be tried. Call [`Self::release_probe`] once it has been.
    pub fn admits_push(&self, id: SessionId, profile: &ProfileName, repo: &RepoUrl) -> bool {
        let needs = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Remote(url) if url == repo);
        let run = Run { id, profile, is_attended: false, needs: &needs };
        self.board().admit(run, now())
    }

    pub fn of_remote(&self, repo: &RepoUrl) -> Option<Outage> {
        let remote = Obstacle::Remote(repo.clone());
        let board = self.board();
        let mut outages = board.ongoing.iter().map(|ongoing| &ongoing.outage);
        outages.find(|outage| outage.obstacle == remote).cloned()
    }

    pub fn has_worked(&self, obstacle: &Obstacle) -> bool {
        self.board().proven.contains(obstacle)
    }

    /// Returns how the session ends: parked, or failed if the outage has lasted too long.
    pub fn sight(&self, sighting: &Sighting) -> Ending {
        let Outage { cause, until, .. } = &sighting.outage;
        tracing::warn!(
            event = "outage.met", session_id = %sighting.session_id, profile = %sighting.profile,
            cause, until = until.map(|until| until.to_string()), "something that runs need is out"
        );

        let ending = self.board().sight(sighting, now());
        self.changed.notify_one();
        ending
    }

    /// A request that was sent at `sent` has got through.
    pub fn note_success(&self, obstacle: &Obstacle, sent: Timestamp) {
        if self.board().note_success(obstacle, sent, now()) {
            self.changed.notify_one();
        }
    }

    /// The session, or its push, has ended.
    pub fn release_probe(&self, id: SessionId) {
        if self.board().release_probe(id) {
            self.changed.notify_one();
        }
    }

    pub fn probe_all(&self) {
        self.board().probe_now(|_| true, now());
        self.changed.notify_one();
    }

    /// An outage that the operator has not heard of, and a session that has met it.
    pub fn untold(&self) -> Option<(SessionId, Outage)> {
        let board = self.board();
        board.ongoing.iter().find_map(|ongoing| Some((ongoing.untold?, ongoing.outage.clone())))
    }

    pub fn note_told(&self, obstacle: &Obstacle) {
        for ongoing in &mut self.board().ongoing {
            if ongoing.outage.obstacle == *obstacle {
                ongoing.untold = None;
            }
        }
        self.changed.notify_one();
    }

    pub async fn run(self: Arc<Self>) {
        let mut stored = file::encode(&Board::default());
        loop {
            let (json, next_change) = {
                let (mut board, now) = (self.board(), now());
                board.advance(now);
                (file::encode(&board), board.next_change(now))
            };
            self.news.send_replace(());

            if json != stored && self.store(&json).await {
                stored = json;
            }

            let changed = self.changed.notified();
            match next_change {
                Some(time) => {
                    tokio::select! { () = changed => {}, () = sleep_until(time.utc()) => {} }
                }
                None => changed.await,
            }
        }
    }

    /// A failure only makes the next daemon find an outage again.
    async fn store(&self, json: &[u8]) -> bool {
        let written = file::write(self.path.clone(), json.to_vec()).await;
        if let Err(error) = &written {
            tracing::warn!(event = "outage.not_stored", %error, "cannot write to the state folder");
        }
        written.is_ok()
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap()
    }
}

//! This machine's room for sessions.

use std::sync::Arc;

use agentd_core::lifecycle::State;
use anyhow::Result;
use async_trait::async_trait;

use crate::disk::{DiskWatch, Reserves};
use crate::live::LiveSessions;
use crate::session::ports::Capacity;
use crate::store::ledger::Ledger;
use crate::store::state_dir::StateDir;

pub struct LocalCapacity {
    pub reserves: Arc<Reserves>,
    pub disk_watch: Arc<DiskWatch>,
    pub state: StateDir,
    pub ledger: Ledger,
    pub live: Arc<LiveSessions>,
}

#[async_trait]
impl Capacity for LocalCapacity {
    fn check_disks(&self) -> Result<()> {
        self.reserves.check_room()
    }

    fn use_reserve(&self) {
        self.reserves.make_room();
    }

    async fn empty_trash(&self) {
        self.state.empty_trash().await;
    }

    async fn find_disk_fillers(&self) {
        self.disk_watch.look().await;
    }

    fn has_containers(&self) -> bool {
        let is_past_set_up = |state: &State| ![State::Queued, State::Preparing].contains(state);
        // A set-up has one early on.
        self.ledger.states().iter().any(is_past_set_up) || self.live.is_any_connected()
    }
}

//! A running session's work.

use std::fs::File;
use std::sync::Arc;

use agentd_config::Config;
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::summary::Summary;
use agentd_core::task::Handover;
use agentd_protocol::talk::ChildWork;
use anyhow::{Result, bail};

use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

pub struct Snapshots {
    pub state: StateDir,
    pub records: Arc<Records>,
    pub ledger: Ledger,
}

pub struct ChildPack {
    pub work: ChildWork,
    pub pack: File,
    pub index: File,
}

impl Snapshots {
    pub async fn diff(&self, _: &Summary, _: &Masker, _: &Config) -> Result<Vec<File>> {
        bail!("not built yet")
    }

    pub async fn hand_over(
        &self,
        _: &Summary,
        _: SessionId,
        _: &Masker,
        _: &Config,
    ) -> Result<Handover> {
        bail!("not built yet")
    }

    pub async fn work_of(&self, _: &Summary) -> Result<ChildPack> {
        bail!("not built yet")
    }
}

//! The audit root, with the chain of its seals.

use std::path::PathBuf;

use agentd_audit::{AuditRoot, Chain, Fault, Part, Record};
use agentd_config::DaemonConfig;
use agentd_core::summary::Summary;
use agentd_host::blocking;
use anyhow::Result;

pub struct Records {
    pub root: AuditRoot,
    pub chain: Chain,
    /// It has the key and the list of seals.
    state_dir: PathBuf,
}

impl Records {
    pub fn open(config: &DaemonConfig) -> Result<Self> {
        let root = AuditRoot::at(config.audit_root.clone());
        let chain = Chain::open(&config.state_dir, root.clone())?;
        Ok(Self { root, chain, state_dir: config.state_dir.clone() })
    }

    pub fn of(&self, summary: &Summary) -> Record {
        self.root.record(&summary.profile, summary.session_id)
    }

    /// Fails unless the session's record is intact.
    pub async fn verify(&self, summary: &Summary) -> Result<()> {
        let (state_dir, root, summary) =
            (self.state_dir.clone(), self.root.clone(), summary.clone());
        blocking(move || agentd_audit::require_intact(&state_dir, root, &summary)).await
    }

    pub async fn faults_in(&self, summary: &Summary, part: Part) -> Result<Vec<Fault>> {
        let (state_dir, root, summary) =
            (self.state_dir.clone(), self.root.clone(), summary.clone());
        blocking(move || agentd_audit::faults_in(&state_dir, root, &summary, part)).await
    }
}

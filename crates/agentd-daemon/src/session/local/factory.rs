//! Makes each session's recorder, workspace and network.

use std::sync::{Arc, OnceLock};

use agentd_gateway::Gateway;

use super::files::SessionFiles;
use super::network::{LocalNetwork, NetworkParts};
use super::recorder::LocalRecorder;
use super::workspace::{LocalWorkspace, Workspaces};
use crate::config::CurrentConfig;
use crate::live::{Family, Presenter};
use crate::metrics::Metrics;
use crate::notify::Notifier;
use crate::outages::Outages;
use crate::session::ports::{Factory, Network, Owner, Recorder, Workspace};
use crate::store::mailboxes::Mailboxes;

pub struct LocalFactory {
    pub workspaces: Arc<Workspaces>,
    pub config: CurrentConfig,
    pub gateway: Arc<Gateway>,
    pub notifier: Arc<Notifier>,
    pub metrics: Arc<Metrics>,
    pub outages: Arc<Outages>,
    pub presenter: Arc<Presenter>,
    pub mailboxes: Arc<Mailboxes>,
    /// Children go through the queue, which starts sessions. So this is set once that exists.
    pub family: Arc<OnceLock<Arc<dyn Family>>>,
}

impl Factory for LocalFactory {
    fn files(&self, owner: Owner<'_>) -> (Box<dyn Recorder>, Box<dyn Workspace>) {
        let Workspaces { records, state, .. } = &*self.workspaces;
        let files =
            SessionFiles::new(records.of(owner.summary), state.session(owner.summary.session_id));
        let recorder = LocalRecorder::new(Arc::clone(records), files.clone(), owner);
        let workspace = LocalWorkspace::new(Arc::clone(&self.workspaces), files, owner);
        (Box::new(recorder), Box::new(workspace))
    }

    fn network(&self, owner: Owner<'_>) -> Box<dyn Network> {
        let parts = NetworkParts {
            record: self.workspaces.records.of(owner.summary),
            config: &self.config,
            gateway: &self.gateway,
            notifier: &self.notifier,
            metrics: &self.metrics,
            outages: &self.outages,
            ledger: &self.workspaces.ledger,
            presenter: &self.presenter,
            mailboxes: &self.mailboxes,
            family: self.family.get().expect("the daemon is assembled before any session starts"),
        };
        Box::new(LocalNetwork::open(parts, owner))
    }
}

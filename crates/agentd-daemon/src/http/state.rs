//! The parts of the daemon that handlers can ask for.

use std::sync::Arc;

use agentd_gateway::Gateway;
use axum::extract::{FromRef, State};

use super::port::Port;
use crate::config::CurrentConfig;
use crate::disk::Retention;
use crate::forges::Forges;
use crate::live::{LiveSessions, Presenter};
use crate::metrics::Metrics;
use crate::publish::Publisher;
use crate::queue::{Intake, Queue};
use crate::reload::Reloader;
use crate::session::local::Snapshots;
use crate::store::ledger::Ledger;
use crate::store::pauses::Pauses;
use crate::store::records::Records;
use crate::store::search::Search;
use crate::store::state_dir::StateDir;
use crate::tasks::{Backlogs, Mailbox, Restarter, Stopper, TaskViews};
use crate::triggers::Webhooks;

/// A handler's argument for a shared part.
pub type Part<T> = State<Arc<T>>;

macro_rules! parts {
    ($($name:ident: $part:ty,)*) => {
        #[derive(Clone)]
        pub struct Api {
            $(pub $name: $part,)*
        }

        $(impl FromRef<Api> for $part {
            fn from_ref(api: &Api) -> Self {
                api.$name.clone()
            }
        })*
    };
}

parts! {
    config: CurrentConfig,
    state: StateDir,
    ledger: Ledger,
    records: Arc<Records>,
    pauses: Arc<Pauses>,
    live: Arc<LiveSessions>,
    presenter: Arc<Presenter>,
    gateway: Arc<Gateway>,
    publisher: Arc<Publisher>,
    retention: Arc<Retention>,
    queue: Arc<Queue>,
    intake: Arc<Intake>,
    search: Arc<Search>,
    views: Arc<TaskViews>,
    mailbox: Arc<Mailbox>,
    stopper: Arc<Stopper>,
    restarter: Arc<Restarter>,
    backlogs: Arc<Backlogs>,
    snapshots: Arc<Snapshots>,
    webhooks: Arc<Webhooks>,
    forges: Arc<Forges>,
    reloader: Arc<Reloader>,
    metrics: Arc<Metrics>,
    port: Option<Arc<Port>>,
}

//! Makes the parts of this folder, and gives each what it uses.

use std::sync::Arc;

use super::backlog::Backlogs;
use super::children::Children;
use super::concerns::Concerns;
use super::mailbox::Mailbox;
use super::restarter::Restarter;
use super::spawner::Spawner;
use super::stopper::Stopper;
use super::views::TaskViews;
use super::waker::Waker;
use crate::live::Presenter;
use crate::notify::Notifier;
use crate::publish::Publisher;
use crate::queue::{Intake, Queue};
use crate::session::local::Snapshots;
use crate::store::mailboxes::Mailboxes;

pub struct TaskParts {
    pub views: Arc<TaskViews>,
    pub mailbox: Arc<Mailbox>,
    pub stopper: Arc<Stopper>,
    pub restarter: Arc<Restarter>,
    pub backlogs: Arc<Backlogs>,
    pub children: Arc<Children>,
    pub waker: Arc<Waker>,
}

impl TaskParts {
    pub fn assemble(
        intake: &Arc<Intake>,
        presenter: &Arc<Presenter>,
        notifier: &Arc<Notifier>,
        publisher: &Arc<Publisher>,
        mailboxes: &Arc<Mailboxes>,
        snapshots: &Arc<Snapshots>,
    ) -> Self {
        let Intake { config, ledger, records, requests, queue, .. } = &**intake;
        let Queue { live, events, .. } = &**queue;

        let views = Arc::new(TaskViews { ledger: ledger.clone(), presenter: presenter.clone() });
        let backlogs = Arc::new(Backlogs {
            ledger: ledger.clone(),
            intake: intake.clone(),
            views: views.clone(),
        });
        let restarter = Arc::new(Restarter {
            ledger: ledger.clone(),
            requests: requests.clone(),
            intake: intake.clone(),
            presenter: presenter.clone(),
        });
        let stopper = Arc::new(Stopper {
            ledger: ledger.clone(),
            requests: requests.clone(),
            live: live.clone(),
            queue: queue.clone(),
            intake: intake.clone(),
            publisher: publisher.clone(),
        });
        let mailbox = Arc::new(Mailbox {
            config: config.clone(),
            ledger: ledger.clone(),
            records: records.clone(),
            mailboxes: mailboxes.clone(),
            live: live.clone(),
            events: events.clone(),
            intake: intake.clone(),
            restarter: restarter.clone(),
        });
        let concerns = Arc::new(Concerns {
            ledger: ledger.clone(),
            presenter: presenter.clone(),
            notifier: notifier.clone(),
            intake: intake.clone(),
            mailbox: mailbox.clone(),
            deciding: Default::default(),
        });
        let children = Arc::new(Children {
            ledger: ledger.clone(),
            events: events.clone(),
            snapshots: snapshots.clone(),
            spawner: Spawner {
                config: config.clone(),
                ledger: ledger.clone(),
                live: live.clone(),
                snapshots: snapshots.clone(),
                intake: intake.clone(),
            },
            concerns: concerns.clone(),
            mailbox: mailbox.clone(),
            stopper: stopper.clone(),
        });
        let waker = Arc::new(Waker {
            ledger: ledger.clone(),
            live: live.clone(),
            events: events.clone(),
            intake: intake.clone(),
            views: views.clone(),
            concerns,
        });
        Self { views, mailbox, stopper, restarter, backlogs, children, waker }
    }
}

//! Takes a session through its phases, from the one that is stored.

use agentd_core::lifecycle::Phase;

use super::collecting::Collecting;
use super::context::Session;
use super::preparing::{Prepared, Preparing};
use super::running::{Ran, Running};
use super::sealing::Sealing;
use crate::store::ledger::Entry;

pub enum Driver {
    Preparing(Preparing),
    Running(Running),
    Collecting(Collecting),
    Sealing(Sealing),
    Sealed,
}

impl Driver {
    /// It does not wait, so that a client never finds an adopted session without its earlier output,
    /// and no other session starts before its spending is recalled.
    pub fn resume(mut session: Session) -> Self {
        let container = session.ports.engine.container(session.id());
        let mut network = None;
        if session.summary().was_prepared() {
            let _ = session.record.show_output(&session.entry.summary);
            network = Some(session.open_network());
        }

        match session.entry.phase.clone() {
            Phase::Queued => Self::Preparing(Preparing::new(session, None, None)),
            Phase::Preparing => Self::Preparing(Preparing::new(session, Some(container), network)),
            Phase::Running | Phase::Stopping | Phase::Halting(_) => {
                let network = network.unwrap_or_else(|| session.open_network());
                Self::Running(Running::adopt(session, container, network))
            }
            Phase::Ended(ending) => {
                Self::Collecting(Collecting::new(session, ending, Some(container), network))
            }
            Phase::Sealed => Self::Sealed,
        }
    }

    /// Returns the retry to queue, if there is one.
    pub async fn run(mut self) -> Option<Entry> {
        loop {
            self = match self {
                Self::Preparing(preparing) => match preparing.run().await {
                    Prepared::Ready(running) => Self::Running(running),
                    Prepared::Ended(collecting) => Self::Collecting(collecting),
                },
                Self::Running(running) => match running.run().await {
                    Ran::Ended(collecting) => Self::Collecting(collecting),
                    Ran::NeverStarted { session, container, network } => {
                        Self::Preparing(Preparing::new(session, Some(container), Some(network)))
                    }
                },
                Self::Collecting(collecting) => Self::Sealing(collecting.run().await),
                Self::Sealing(sealing) => return sealing.run().await,
                Self::Sealed => return None,
            };
        }
    }
}

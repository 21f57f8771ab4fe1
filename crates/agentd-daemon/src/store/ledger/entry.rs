//! A session, as the ledger knows it.

use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::publish::{Delay, Publication};
use agentd_core::sequel::Hold;
use agentd_core::summary::Summary;
use agentd_core::task::Wait;
use agentd_core::units::Timestamp;

/// `row.rs` says how it is stored.
#[derive(Clone, Debug)]
pub struct Entry {
    pub phase: Phase,
    pub summary: Summary,
    /// A retry waits until then.
    pub not_before: Option<Timestamp>,
    pub publication: Option<Publication>,
    /// With this, a queued session is a row and nothing more, until what it waits for has come.
    pub hold: Option<Hold>,
    /// As it was when the entry was read. It is stored in that session's own row.
    pub next: Option<Next>,
}

/// The session that carries another's task on.
#[derive(Clone, Debug)]
pub struct Next {
    pub id: SessionId,
    pub is_resume: bool,
    pub hold: Option<Hold>,
}

impl Entry {
    pub fn new(phase: Phase, summary: Summary) -> Self {
        Self { phase, summary, not_before: None, publication: None, hold: None, next: None }
    }

    pub fn queued(summary: Summary) -> Self {
        Self::new(Phase::Queued, summary)
    }

    /// What holds the session back, or its successor.
    pub fn current_hold(&self) -> Option<&Hold> {
        self.hold.as_ref().or_else(|| self.next.as_ref()?.hold.as_ref())
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.current_hold().map(|hold| &hold.wait)
    }

    pub fn push_delay(&self) -> Option<&Delay> {
        self.publication.as_ref()?.delay.as_ref()
    }

    /// Whether no later session has taken its task on.
    pub fn stands_for_task(&self) -> bool {
        self.next.as_ref().is_none_or(|next| next.hold.is_some())
    }

    /// A held successor stands for its task's wait. Clients see it as a session once it is released.
    pub fn is_hidden(&self) -> bool {
        self.hold.is_some() && self.summary.previous().is_some()
    }
}

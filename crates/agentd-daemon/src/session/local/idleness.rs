//! Notices a session that has gone quiet.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Profile;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::units::LONGEST;
use agentd_gateway::Gateway;
use humantime::format_duration;

use crate::live::Live;
use crate::session::ports::Owner;

#[derive(Clone)]
pub struct Idleness {
    id: SessionId,
    live: Arc<Live>,
    gateway: Arc<Gateway>,
    stalled_after: Duration,
    limit: Duration,
}

impl Idleness {
    pub fn new(owner: Owner<'_>, profile: Option<&Profile>, gateway: Arc<Gateway>) -> Self {
        Self {
            id: owner.summary.session_id,
            live: Arc::clone(owner.live),
            gateway,
            stalled_after: profile.map_or(LONGEST, |profile| profile.stalled_after),
            limit: profile.and_then(|profile| profile.idle_timeout).unwrap_or(LONGEST),
        }
    }

    /// Reports a stall on the way, and returns at `idle_timeout`. Waiting for a person is not
    /// idling.
    pub async fn too_long(self) -> Ending {
        self.live.note_sign_of_life();
        let mut waiters = self.live.slot.waiters();
        loop {
            let waits_in_a_call = *waiters.borrow() > 0;
            if waits_in_a_call
                || !self.live.status().waits(self.id, &self.gateway.approvals).is_empty()
            {
                self.live.note_sign_of_life();
            }
            let idle = self.live.idle_for();
            if idle >= self.limit {
                let limit = format_duration(self.limit);
                let reason =
                    format!("there was no output and no traffic for {limit}, the idle_timeout");
                return Ending::because(Outcome::TimedOut, reason);
            }

            let is_stalled = idle >= self.stalled_after;
            self.live.set_stalled(is_stalled);
            if is_stalled {
                self.report_stall();
            }
            let next = if is_stalled { self.stalled_after } else { self.stalled_after - idle };
            tokio::select! {
                biased;
                // The count begins at the end of a wait, and not at the last look into it.
                Ok(()) = waiters.changed() => self.live.note_sign_of_life(),
                () = tokio::time::sleep(next.min(self.limit - idle)) => {}
            }
        }
    }

    fn report_stall(&self) {
        if let Some(talk) = self.live.status().talk {
            let time = format_duration(self.stalled_after);
            talk.note_stall(format!("stalled: there has been no output and no traffic for {time}"));
        }
    }
}

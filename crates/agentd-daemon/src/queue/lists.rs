//! The runs that are queued and those that run, and which of them get a slot.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agentd_core::admission::{Claim, RESTING_LIMIT, admit};
use agentd_core::names::SessionId;
use agentd_core::outcome::Ending;

use crate::clock::now;
use crate::live::{Live, SlotState};
use crate::outages::Gate;

/// How many runs beyond the daemon's limit are sealed as failed at one time.
const EXTRA_SEALS: usize = 8;

/// Of a queued run only its claim is in memory. The ledger has the rest.
#[derive(Default)]
pub struct Lists {
    /// The urgent ones first, and otherwise in the order of arrival.
    pub(super) queued: Vec<Claim>,
    pub(super) running: HashMap<SessionId, Running>,
    pub(super) is_draining: bool,
}

pub(super) struct Running {
    pub claim: Claim,
    pub live: Arc<Live>,
}

impl Running {
    pub fn slot(&self) -> SlotState {
        *self.live.slot.state().borrow()
    }

    pub fn asks_a_question(&self) -> bool {
        self.live.status().talk.is_some_and(|talk| !talk.questions().is_empty())
    }
}

impl Lists {
    pub(super) fn remove_queued(&mut self, id: SessionId) -> Option<Claim> {
        let place = self.queued.iter().position(|claim| claim.id == id)?;
        Some(self.queued.remove(place))
    }

    /// The next few runs that an outage fails.
    pub(super) fn failures(
        &self,
        daemon_limit: usize,
        gate: &mut Gate<'_>,
    ) -> Vec<(SessionId, Ending)> {
        let held = self.in_state(SlotState::Held).count();
        gate.failures(&self.queued, daemon_limit.saturating_add(EXTRA_SEALS).saturating_sub(held))
    }

    /// Resting sessions that want their slots back go first.
    pub(super) fn admitted(&self, daemon_limit: usize, gate: &mut Gate<'_>) -> Vec<SessionId> {
        let takes_new_tasks = self.in_state(SlotState::Released).count() < RESTING_LIMIT;
        let queued = self.queued.iter().take_while(|claim| claim.is_urgent || takes_new_tasks);

        // A task's own request may be all that fails, so one that has not tried is the better probe.
        let mut untried = HashSet::new();
        if !gate.is_open() {
            let fresh = queued.clone().filter(|claim| {
                !claim.follows_outage && claim.not_before.is_none() && claim.overlap.is_none()
            });
            untried.extend(fresh.map(|claim| (&claim.profile, &claim.repo)));
        }
        let may_start = |claim: &Claim| {
            let gives_way = claim.follows_outage
                && untried.contains(&(&claim.profile, &claim.repo))
                && gate.holding(claim.into()).is_some();
            self.running.contains_key(&claim.id) || (!gives_way && gate.admits(claim.into()))
        };

        let candidates = self.in_state(SlotState::Wanted).chain(queued.clone());
        admit(candidates, self.in_state(SlotState::Held), daemon_limit, now(), may_start)
    }

    fn in_state(&self, state: SlotState) -> impl Iterator<Item = &Claim> {
        let running = self.running.values().filter(move |running| running.slot() == state);
        running.map(|running| &running.claim)
    }
}

//! Asks the board about queued runs.

use std::sync::MutexGuard;

use agentd_core::admission::Claim;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outage::{Board, Obstacle, Outage, Run};
use agentd_core::outcome::Ending;
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Summary;
use tokio::sync::Notify;

use super::needs::Needs;
use crate::clock::now;

/// A queued run.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub id: SessionId,
    pub profile: &'a ProfileName,
    pub repo: &'a RepoUrl,
    pub is_attended: bool,
}

impl<'a> Applicant<'a> {
    fn run(self, needs: &'a dyn Fn(&Obstacle) -> bool) -> Run<'a> {
        Run { id: self.id, profile: self.profile, is_attended: self.is_attended, needs }
    }
}

impl<'a> From<&'a Summary> for Applicant<'a> {
    fn from(summary: &'a Summary) -> Self {
        Self {
            id: summary.session_id,
            profile: &summary.profile,
            repo: &summary.repo_url,
            is_attended: summary.task.is_attended(),
        }
    }
}

impl<'a> From<&'a Claim> for Applicant<'a> {
    fn from(Claim { id, profile, repo, is_attended, .. }: &'a Claim) -> Self {
        Self { id: *id, profile, repo, is_attended: *is_attended }
    }
}

/// The board stands still for as long as this lives.
pub struct Gate<'a> {
    pub(super) board: MutexGuard<'a, Board>,
    pub(super) changed: &'a Notify,
    pub(super) needs: Needs,
}

impl Gate<'_> {
    /// Whether nothing at all is out.
    pub fn is_open(&self) -> bool {
        self.board.ongoing.is_empty()
    }

    /// Ask only about a run that will start if it may, because it may be made a probe.
    pub fn admits(&mut self, applicant: Applicant<'_>) -> bool {
        let is_admitted = self.ask(applicant, |board, run| Some(board.admit(run, now())));
        if is_admitted == Some(true) && self.holding(applicant).is_some() {
            // The timer must learn how long the probe has.
            self.changed.notify_one();
        }
        is_admitted.unwrap_or(true)
    }

    /// The outage that the run waits for.
    pub fn holding(&mut self, applicant: Applicant<'_>) -> Option<&Outage> {
        if self.is_open() || applicant.is_attended {
            return None;
        }
        let needs = self.needs.of(applicant.profile, applicant.repo);
        self.board.holding(applicant.run(&needs))
    }

    /// Up to `most` of the `queued` runs that are to fail instead of waiting.
    pub fn failures(&mut self, queued: &[Claim], most: usize) -> Vec<(SessionId, Ending)> {
        if self.is_open() {
            return Vec::new();
        }
        let has_given_up = self.board.has_given_up();
        let doubtful = queued.iter().filter(|claim| has_given_up || claim.is_attended);
        let failures = doubtful.filter_map(|claim| {
            Some((claim.id, self.ask(claim.into(), |board, run| board.failure(run))?))
        });

        let failures: Vec<_> = failures.take(most).collect();
        if failures.len() < most && self.board.forget_given_up(now()) {
            self.changed.notify_one();
        }
        failures
    }

    /// Has the outages in the way of this run probed at once.
    pub fn probe_for(&mut self, applicant: Applicant<'_>) {
        self.ask(applicant, |board, run| {
            board.probe_now(run.needs, now());
            Some(())
        });
        self.changed.notify_one();
    }

    /// `None` if nothing is out.
    fn ask<T>(
        &mut self,
        applicant: Applicant<'_>,
        question: impl FnOnce(&mut Board, Run<'_>) -> Option<T>,
    ) -> Option<T> {
        if self.is_open() {
            return None;
        }
        question(&mut self.board, applicant.run(&self.needs.of(applicant.profile, applicant.repo)))
    }
}

//! Parks a session that has met an outage, and tells [`Outages`] what gets through.

use std::sync::Arc;
use std::time::Duration;

use agentd_audit::Record;
use agentd_config::Config;
use agentd_core::names::{ProfileName, SessionId, VariableName};
use agentd_core::outage::{DenialKind, Fate, ModelRefusal, Obstacle, Outage, Sighting, Stop};
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::repo::RepoUrl;
use agentd_core::talk::TalkEvent;
use agentd_core::task::Wait;
use agentd_core::units::Timestamp;
use agentd_gateway::{SessionGateway, SuccessListener};
use tokio::time::timeout;

use crate::clock::now;
use crate::config::CurrentConfig;
use crate::outages::{Outages, quota_of};
use crate::session::ports::Owner;

/// How long an agent has to get a call through in another way, or to end in good order.
const GRACE: Duration = Duration::from_secs(3);

pub struct Parking {
    outages: Arc<Outages>,
    record: Record,
    /// As it was when the session began, and as it is.
    config: Arc<Config>,
    current: CurrentConfig,
    session_id: SessionId,
    profile: ProfileName,
    repo: RepoUrl,
    queued: Timestamp,
    daily_usd: Option<f64>,
    is_attended: bool,
    follows_outage: bool,
}

impl Parking {
    pub fn new(
        outages: Arc<Outages>,
        record: Record,
        current: CurrentConfig,
        Owner { summary, config, .. }: Owner<'_>,
    ) -> Arc<Self> {
        Arc::new(Self {
            outages,
            record,
            config: Arc::clone(config),
            current,
            session_id: summary.session_id,
            profile: summary.profile.clone(),
            repo: summary.repo_url.clone(),
            queued: summary.queued_timestamp,
            daily_usd: summary.budget.daily_usd,
            is_attended: summary.task.is_attended(),
            follows_outage: summary.task.follows_outage(),
        })
    }

    pub fn success_listener(self: &Arc<Self>) -> SuccessListener {
        let parking = Arc::clone(self);
        Arc::new(move |target, key, sent| {
            for obstacle in key.proves(target, &parking.profile, |name| parking.quota(name)) {
                parking.outages.note_success(&obstacle, sent);
            }
        })
    }

    pub fn remote_answered(&self, asked: Timestamp) {
        self.outages.note_success(&Obstacle::Remote(self.repo.clone()), asked);
    }

    /// `None` if the set-up is simply to fail.
    pub fn after_absent_remote(&self, cause: String) -> Option<Ending> {
        let outage = Outage { obstacle: Obstacle::Remote(self.repo.clone()), cause, until: None };
        if !self.outages.has_worked(&outage.obstacle) {
            return None;
        }
        if self.is_attended {
            return Some(outage.cannot_begin());
        }
        Some(self.park(outage, now(), false))
    }

    /// Returns once a quota is spent, and no call has got through for a while after that.
    pub async fn halted(self: Arc<Self>, gateway: Arc<SessionGateway>) -> Option<Ending> {
        let is_lasting = |refusal: &Option<ModelRefusal>| {
            refusal.as_ref().is_some_and(|refusal| refusal.denial.kind.is_lasting())
        };
        let mut refusals = gateway.refusal();
        loop {
            refusals.wait_for(is_lasting).await.ok()?;
            let lifted = refusals.wait_for(|refusal| !is_lasting(refusal));
            let stands = timeout(GRACE, lifted).await.is_err();
            if stands && let Some(ending) = self.after_refusal(&gateway, &Stop::Halt) {
                return Some(ending);
            }
        }
    }

    /// `None` unless the session's last model call was refused, and that decides its ending.
    pub fn after_refusal(&self, gateway: &SessionGateway, stop: &Stop) -> Option<Ending> {
        let refusal = gateway.refusal().borrow().clone()?;
        let may_be_wrong = refusal.denial.kind == DenialKind::Unreachable
            && !self.outages.has_worked(&Obstacle::Model(refusal.target.clone()));
        if may_be_wrong {
            return None;
        }

        let has_got_through = gateway.has_got_through();
        let outage = refusal.outage(&self.profile, |name| self.quota(name));
        Some(match refusal.fate(&outage, stop, has_got_through || !self.is_attended)? {
            Fate::Park => self.park(outage, refusal.seen, self.follows_outage && !has_got_through),
            Fate::Fail(ending) => ending,
        })
    }

    fn park(&self, outage: Outage, seen: Timestamp, is_repeat: bool) -> Ending {
        let mut ending = outage.parking();
        if !self.is_outdated(&outage.obstacle) {
            ending = self.outages.sight(&Sighting {
                outage: outage.clone(),
                session_id: self.session_id,
                profile: self.profile.clone(),
                seen,
                waiting_since: self.queued,
                is_repeat,
            });
        }
        if ending.outcome != Outcome::Parked {
            return ending;
        }

        match self.record.log(now(), TalkEvent::Park { awaits: Wait::Outage(outage) }) {
            Ok(()) => ending,
            Err(error) => {
                let cause = ending.reason.unwrap_or_default();
                let reason = format!("{cause}; cannot write the record to wait for that: {error}");
                Ending::because(Outcome::InfrastructureFailure, reason)
            }
        }
    }

    /// A session keeps the `daily_usd` that it began with, and its successor gets the new one.
    fn is_outdated(&self, obstacle: &Obstacle) -> bool {
        let config = self.current.get();
        let profile = config.profile(self.profile.as_str());
        matches!(obstacle, Obstacle::DailyBudget(_))
            && profile.is_ok_and(|profile| profile.budget.daily_usd != self.daily_usd)
    }

    /// After a reload, the gateway sends the value of the new source.
    fn quota(&self, name: &VariableName) -> Option<Obstacle> {
        let of = |config: &Config| quota_of(config.profile(self.profile.as_str()).ok()?, name);
        of(&self.current.get()).or_else(|| of(&self.config))
    }
}

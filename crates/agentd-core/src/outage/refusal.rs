//! A session's refused model call: whom it concerns, and what becomes of the session.

use serde::{Deserialize, Serialize};

use super::denial::{Denial, DenialKind};
use super::obstacle::{Obstacle, Outage};
use crate::names::{ProfileName, VariableName};
use crate::network::Target;
use crate::outcome::{Ending, Outcome};
use crate::report::{Finished, Report, Step};
use crate::units::Timestamp;

/// What a model call was made with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    /// This credential, and no other key.
    Brokered(VariableName),
    /// Nothing, and the profile has nothing for that server.
    Needless,
    /// Whatever the session chose.
    Own,
}

impl Key {
    /// What a call at `target` shows to be working if it gets through. `quota` names that of a
    /// brokered credential.
    pub fn proves(
        &self,
        target: &Target,
        profile: &ProfileName,
        quota: impl Fn(&VariableName) -> Option<Obstacle>,
    ) -> Vec<Obstacle> {
        let mut proven = vec![
            Obstacle::Model(target.clone()),
            Obstacle::Calls(profile.clone()),
            Obstacle::DailyBudget(profile.clone()),
        ];
        if let Self::Brokered(name) = self {
            proven.extend(quota(name));
        }
        proven
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelRefusal {
    #[serde(flatten)]
    pub target: Target,
    pub key: Key,
    #[serde(flatten)]
    pub denial: Denial,
    pub seen: Timestamp,
}

/// How a session stops, with a refusal as its last call.
#[derive(Clone, Debug)]
pub enum Stop {
    /// agentd is about to stop it.
    Halt,
    /// In its command.
    Command(Ending),
    /// In `precheck` or `verify`.
    OtherStep(Ending),
}

impl From<&Finished> for Stop {
    fn from(job: &Finished) -> Self {
        let ending = Report::Finished(job.clone()).into();
        if job.step == Step::Command { Self::Command(ending) } else { Self::OtherStep(ending) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Park,
    Fail(Ending),
}

impl ModelRefusal {
    /// Only a call with a brokered credential speaks for that, and so for other profiles.
    pub fn outage(
        &self,
        profile: &ProfileName,
        quota: impl Fn(&VariableName) -> Option<Obstacle>,
    ) -> Outage {
        use DenialKind::{DailyBudget, Down, RateLimited, Spent, Unreachable};

        let shared = match (self.denial.kind, &self.key) {
            (DailyBudget, _) => Some(Obstacle::DailyBudget(profile.clone())),
            (Spent | RateLimited, Key::Brokered(name)) => quota(name),
            (Down | Unreachable, Key::Brokered(_))
            | (Down | Unreachable | RateLimited, Key::Needless) => {
                Some(Obstacle::Model(self.target.clone()))
            }
            _ => None,
        };
        let obstacle = shared.unwrap_or_else(|| Obstacle::Calls(profile.clone()));
        Outage { obstacle, cause: self.cause(), until: self.denial.until }
    }

    fn cause(&self) -> String {
        let Self { target, denial: Denial { kind, message, .. }, .. } = self;
        match kind {
            DenialKind::Spent | DenialKind::PartlySpent => {
                format!("the quota at {target} is spent ({message})")
            }
            DenialKind::RateLimited => format!("{target} limits the rate of calls ({message})"),
            DenialKind::Down => format!("the model at {target} is down ({message})"),
            DenialKind::DailyBudget | DenialKind::Unreachable => message.clone(),
        }
    }

    /// `None` if the session's own ending stands. `may_wait` is false if a person is watching, and
    /// no call has got through.
    pub fn fate(&self, outage: &Outage, stop: &Stop, may_wait: bool) -> Option<Fate> {
        let own = match stop {
            Stop::Halt => None,
            Stop::Command(ending) | Stop::OtherStep(ending) => Some(ending.outcome),
        };
        let has_other_cause = matches!(
            own,
            Some(Outcome::TimedOut | Outcome::Cancelled | Outcome::Interrupted | Outcome::Parked)
        );
        let has_failed = matches!(stop, Stop::Command(ending) if ending.outcome.is_failure());
        if has_other_cause || !(has_failed || self.denial.kind.is_lasting()) {
            return None;
        }
        if may_wait {
            return Some(Fate::Park);
        }

        let mut ending = outage.cannot_begin();
        if has_failed && self.denial.kind != DenialKind::DailyBudget {
            ending.outcome = own.unwrap_or(ending.outcome);
        }
        Some(Fate::Fail(ending))
    }
}

#[cfg(test)]
mod tests {
    use super::DenialKind::{DailyBudget, Down, PartlySpent, RateLimited, Spent, Unreachable};
    use super::*;

    fn refusal(kind: DenialKind, key: Key) -> ModelRefusal {
        ModelRefusal {
            target: "a.test".parse().unwrap(),
            key,
            denial: Denial { kind, message: "no".into(), until: None },
            seen: chrono::DateTime::UNIX_EPOCH.into(),
        }
    }

    fn outage(refusal: &ModelRefusal) -> Outage {
        refusal.outage(&"dev".parse().unwrap(), |name| Some(Obstacle::Quota(name.to_string())))
    }

    /// The outcome that replaces the session's own.
    fn outcome(kind: DenialKind, stop: Stop, may_wait: bool) -> Option<Outcome> {
        let refusal = refusal(kind, Key::Needless);
        refusal.fate(&outage(&refusal), &stop, may_wait).map(|fate| match fate {
            Fate::Park => Outcome::Parked,
            Fate::Fail(ending) => ending.outcome,
        })
    }

    fn command(outcome: Outcome) -> Stop {
        Stop::Command(Ending::because(outcome, "its own"))
    }

    #[test]
    fn only_a_brokered_credential_speaks_for_other_profiles() {
        let obstacle = |kind, key| outage(&refusal(kind, key)).obstacle;
        let brokered = || Key::Brokered("KEY".parse().unwrap());
        let own_calls = Obstacle::Calls("dev".parse().unwrap());

        for kind in [Spent, PartlySpent, RateLimited, Down, Unreachable] {
            assert_eq!(obstacle(kind, Key::Own), own_calls, "{kind:?}");
        }
        assert_eq!(obstacle(Spent, brokered()), Obstacle::Quota("KEY".into()));
        assert_eq!(obstacle(RateLimited, brokered()), Obstacle::Quota("KEY".into()));
        assert_eq!(obstacle(PartlySpent, brokered()), own_calls);
        assert_eq!(obstacle(Down, brokered()), Obstacle::Model("a.test".parse().unwrap()));
    }

    #[test]
    fn a_spent_quota_parks_whatever_the_exit_code_unless_something_else_ended_the_session() {
        assert_eq!(outcome(Spent, Stop::Halt, true), Some(Outcome::Parked));
        for code in 0..=255 {
            let own = command(Outcome::of_exit_code(code));
            assert_eq!(outcome(Spent, own, true), Some(Outcome::Parked), "{code}");
        }
        for other in [Outcome::TimedOut, Outcome::Cancelled, Outcome::Parked] {
            assert_eq!(outcome(Spent, command(other), true), None, "{other}");
        }
    }

    #[test]
    fn a_model_that_is_down_parks_only_a_command_that_fails() {
        assert_eq!(outcome(Down, command(Outcome::GenericFailure), true), Some(Outcome::Parked));
        assert_eq!(outcome(Down, command(Outcome::Success), true), None);
        let verify = Stop::OtherStep(Ending::because(Outcome::WorkFailed, "verify failed"));
        assert_eq!(outcome(Down, verify, true), None);
    }

    #[test]
    fn a_run_that_may_not_wait_fails() {
        let infrastructure = Some(Outcome::InfrastructureFailure);
        assert_eq!(outcome(Spent, Stop::Halt, false), infrastructure);
        assert_eq!(outcome(Spent, command(Outcome::Success), false), infrastructure);

        let failed = || command(Outcome::UsageError);
        assert_eq!(outcome(Spent, failed(), false), Some(Outcome::UsageError));
        assert_eq!(outcome(DailyBudget, failed(), false), Some(Outcome::BudgetExceeded));
    }
}

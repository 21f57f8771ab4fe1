//! A child's question, failure or stall goes to its parent first, and to the operator if the parent
//! cannot deal with it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::names::{SessionId, derived_id};
use crate::notice::Occasion;
use crate::outcome::Outcome;
use crate::sequel::too_many_wakes;
use crate::summary::Summary;
use crate::task::TaskId;
use crate::units::Timestamp;

/// How long a parent that is at work has to deal with a concern.
pub const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Concern {
    pub id: uuid::Uuid,
    pub parent: TaskId,
    pub child: TaskId,
    /// The child's session that has caused it.
    pub session_id: SessionId,
    /// These two make the operator's notice.
    pub occasion: Occasion,
    pub text: String,
    pub raised: Timestamp,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Raised,
    /// The parent has a line about it in its inbox.
    Mentioned,
    /// The parent has been woken for it.
    Woken,
    /// The parent's `wait` has returned it.
    Shown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParentIs {
    AtWork,
    ParkedForChildren,
    AskingOperator,
    /// It has ended, or waits for something that takes its time.
    Away,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Forget,
    Mention,
    WakeParent,
    TellOperator,
    /// Until something changes, or until then.
    Wait(Option<Timestamp>),
}

impl Concern {
    /// `None` for what goes straight to the operator.
    pub fn of(child: &Summary, occasion: Occasion, text: &str, now: Timestamp) -> Option<Self> {
        let outcome = child.result.as_ref().map(|result| result.ending.outcome);
        let is_for_parent = match occasion {
            Occasion::Question => !text.ends_with(&too_many_wakes()),
            Occasion::Stalled => true,
            Occasion::Failure => outcome != Some(Outcome::Cancelled),
            _ => false,
        };
        if !is_for_parent {
            return None;
        }

        let session_id = child.session_id;
        Some(Self {
            // So that storing it again adds none.
            id: derived_id(format!("{session_id} {text}").as_bytes()),
            parent: child.task.spawned_by()?,
            child: child.task_id(),
            session_id,
            occasion,
            text: text.into(),
            raised: now,
            stage: Stage::Raised,
        })
    }

    /// For the parent's inbox. It quotes nothing, because that is where the operator speaks.
    pub fn hint(&self) -> String {
        let what = match self.occasion {
            Occasion::Question => "has a question",
            Occasion::Stalled => "has stalled",
            _ => "has failed",
        };
        format!("agentd: your child {} {what}. Waiting for it gives the details.", self.child)
    }

    /// `still_holds` is whether the child has not been answered, retried or got going since.
    pub fn action(&self, still_holds: bool, parent: ParentIs, now: Timestamp) -> Action {
        // Once the parent knows of a failure, its own outcome says what that has come to.
        let is_known_failure = self.occasion == Occasion::Failure && self.stage == Stage::Shown;
        if !still_holds || is_known_failure {
            return Action::Forget;
        }

        let deadline = self.raised.plus(PATIENCE);
        match parent {
            ParentIs::AtWork if now >= deadline => Action::TellOperator,
            ParentIs::AtWork if self.stage == Stage::Raised => Action::Mention,
            ParentIs::AtWork => Action::Wait(Some(deadline)),
            ParentIs::ParkedForChildren if self.stage < Stage::Woken => Action::WakeParent,
            // It is passing the question on.
            ParentIs::AskingOperator if self.stage >= Stage::Woken => Action::Wait(None),
            _ => Action::TellOperator,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start() -> Timestamp {
        chrono::DateTime::UNIX_EPOCH.into()
    }

    fn concern(occasion: Occasion, stage: Stage) -> Concern {
        let id = SessionId::nil();
        let text = String::new();
        Concern {
            id,
            parent: id,
            child: id,
            session_id: id,
            occasion,
            text,
            raised: start(),
            stage,
        }
    }

    fn action(stage: Stage, parent: ParentIs) -> Action {
        concern(Occasion::Question, stage).action(true, parent, start())
    }

    #[test]
    fn a_parked_parent_is_woken_once_and_then_the_operator_hears() {
        assert_eq!(action(Stage::Mentioned, ParentIs::ParkedForChildren), Action::WakeParent);
        assert_eq!(action(Stage::Woken, ParentIs::ParkedForChildren), Action::TellOperator);
    }

    #[test]
    fn a_parent_at_work_has_its_time() {
        let deadline = start().plus(PATIENCE);
        assert_eq!(action(Stage::Raised, ParentIs::AtWork), Action::Mention);
        assert_eq!(action(Stage::Shown, ParentIs::AtWork), Action::Wait(Some(deadline)));

        let shown = concern(Occasion::Stalled, Stage::Shown);
        assert_eq!(shown.action(true, ParentIs::AtWork, deadline), Action::TellOperator);
    }

    #[test]
    fn the_operator_is_not_asked_the_same_thing_twice() {
        assert_eq!(action(Stage::Shown, ParentIs::AskingOperator), Action::Wait(None));
        assert_eq!(action(Stage::Raised, ParentIs::AskingOperator), Action::TellOperator);
    }

    #[test]
    fn only_a_failure_that_the_parent_never_saw_outlives_it() {
        let after_its_end =
            |stage| concern(Occasion::Failure, stage).action(true, ParentIs::Away, start());
        assert_eq!(after_its_end(Stage::Mentioned), Action::TellOperator);
        assert_eq!(after_its_end(Stage::Shown), Action::Forget);
        assert_eq!(action(Stage::Shown, ParentIs::Away), Action::TellOperator);
    }
}

//! What can be out, and what is known when it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::ProfileName;
use crate::network::Target;
use crate::outcome::{Ending, Outcome};
use crate::repo::RepoUrl;
use crate::units::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// A credential's, named by its source, so that profiles with the same key share it.
    Quota(String),
    Model(Target),
    /// A profile's model calls, when their refusal says nothing about those of other profiles.
    Calls(ProfileName),
    DailyBudget(ProfileName),
    Remote(RepoUrl),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    pub obstacle: Obstacle,
    pub cause: String,
    /// When it ends, if that is known.
    pub until: Option<Timestamp>,
}

impl Outage {
    pub fn parking(&self) -> Ending {
        Ending::because(Outcome::Parked, &self.cause)
    }

    /// What the operator is told.
    pub fn announcement(&self) -> String {
        let how_long = match self.until {
            Some(until) => format!("until {}", show(until)),
            None => "until a try gets through, for up to a day".into(),
        };
        format!(
            "{}. Tasks wait {how_long}. To end that sooner, {}; agentd retry ID then tries at once",
            self.cause,
            self.remedy()
        )
    }

    /// For a run whose person would rather know than wait.
    pub fn cannot_begin(&self) -> Ending {
        let outcome = match self.obstacle {
            Obstacle::DailyBudget(_) => Outcome::BudgetExceeded,
            _ => Outcome::InfrastructureFailure,
        };
        let until = self.until.map(|until| format!(" until {}", show(until))).unwrap_or_default();
        let Self { cause, .. } = self;
        let remedy = self.remedy();
        Ending::because(outcome, format!("{cause}; {remedy}, or run with --detach to wait{until}"))
    }

    pub fn lasted_too_long(&self) -> Ending {
        let reason = format!(
            "gave up after a day: {}; {}, then use agentd retry --failed",
            self.cause,
            self.remedy()
        );
        Ending::because(Outcome::InfrastructureFailure, reason)
    }

    fn remedy(&self) -> &'static str {
        match self.obstacle {
            Obstacle::Quota(_) => "raise the limit or add credit at the provider",
            Obstacle::Model(_) => "check the model's server",
            Obstacle::Calls(_) => "check the model's server and the limits there",
            Obstacle::DailyBudget(_) => "raise budget.daily_usd and reload",
            Obstacle::Remote(_) => "check the remote",
        }
    }
}

fn show(time: Timestamp) -> impl std::fmt::Display {
    time.utc().format("%F %T UTC")
}

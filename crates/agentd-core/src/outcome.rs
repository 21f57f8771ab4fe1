//! How a session ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Outcome {
    Success,
    GenericFailure,
    UsageError,
    Blocked,
    NothingReady,
    WorkFailed,
    InfrastructureFailure,
    CommandNotExecutable,
    CommandNotFound,
    TerminatedBySignal,
    TimedOut,
    Cancelled,
    Interrupted,
    BudgetExceeded,
    // The task goes on in a later session. A doc comment here would split the API's plain list
    // of outcomes, which the dashboard reads.
    Parked,
}

impl Outcome {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    pub fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("the outcomes are {}", Self::NAMES.join(", ")))
    }

    pub fn of_exit_code(code: u8) -> Self {
        match code {
            0 => Self::Success,
            2 => Self::UsageError,
            3 => Self::Blocked,
            4 => Self::NothingReady,
            5 => Self::WorkFailed,
            6 => Self::InfrastructureFailure,
            126 => Self::CommandNotExecutable,
            127 => Self::CommandNotFound,
            129..=192 => Self::TerminatedBySignal,
            _ => Self::GenericFailure,
        }
    }

    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Success | Self::Blocked | Self::NothingReady | Self::Parked)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    pub outcome: Outcome,
    /// The exit code of the last step that ran, if one ran to its end.
    pub exit_code: Option<u8>,
    pub reason: Option<String>,
}

impl Ending {
    /// An ending that agentd decided, with no exit code behind it.
    pub fn because(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, exit_code: None, reason: Some(reason.into()) }
    }

    /// What `agentd run` and `agentd wait` exit with.
    pub fn client_exit_code(&self) -> u8 {
        match self.outcome {
            Outcome::Success | Outcome::Blocked | Outcome::NothingReady | Outcome::Parked => 0,
            Outcome::UsageError => 2,
            Outcome::WorkFailed => 5,
            Outcome::InfrastructureFailure | Outcome::Interrupted => 6,
            Outcome::BudgetExceeded => 7,
            Outcome::TimedOut => 124,
            Outcome::CommandNotExecutable => 126,
            Outcome::CommandNotFound => 127,
            Outcome::Cancelled => 130,
            Outcome::GenericFailure | Outcome::TerminatedBySignal => {
                self.exit_code.unwrap_or(1).max(1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_repeats_every_failing_code_and_zeroes_the_rest() {
        for code in 0..=255 {
            let outcome = Outcome::of_exit_code(code);
            let ending = Ending { outcome, exit_code: Some(code), reason: None };
            let expected = if [3, 4].contains(&code) { 0 } else { code };
            assert_eq!(ending.client_exit_code(), expected);
            assert_eq!(outcome.is_failure(), expected != 0);
        }
    }

    #[test]
    fn only_real_signal_numbers_are_signals() {
        assert_eq!(Outcome::of_exit_code(137), Outcome::TerminatedBySignal);
        assert_eq!(Outcome::of_exit_code(128), Outcome::GenericFailure);
        assert_eq!(Outcome::of_exit_code(255), Outcome::GenericFailure);
    }
}

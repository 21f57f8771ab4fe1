//! What a task can wait for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::SessionId;
use crate::outage::{Obstacle, Outage};
use crate::units::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Wait {
    Answer {
        question: String,
    },
    Time {
        until: Timestamp,
    },
    /// Until each has ended, or one needs its parent.
    Children {
        tasks: Vec<SessionId>,
    },
    /// Until each is done.
    Predecessors {
        tasks: Vec<SessionId>,
    },
    Outage(Outage),
    /// For whatever comes of its pull request.
    Review,
}

/// A wait as clients see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitKind {
    Answer,
    Quota,
    Time,
    Tasks,
    Remote,
    Review,
}

impl Wait {
    pub fn kind(&self) -> WaitKind {
        match self {
            Self::Answer { .. } => WaitKind::Answer,
            Self::Time { .. } => WaitKind::Time,
            Self::Children { .. } | Self::Predecessors { .. } => WaitKind::Tasks,
            Self::Outage(Outage { obstacle: Obstacle::Remote(_), .. }) => WaitKind::Remote,
            Self::Outage(_) => WaitKind::Quota,
            Self::Review => WaitKind::Review,
        }
    }

    /// The question itself, or else what follows "it waits for".
    pub fn text(&self) -> String {
        match self {
            Self::Answer { question } => question.clone(),
            Self::Time { until } => until.utc().format("%F %T UTC").to_string(),
            Self::Children { .. } => "its children".into(),
            Self::Predecessors { .. } => "the tasks before it".into(),
            Self::Outage(outage) => outage.cause.clone(),
            Self::Review => "a review".into(),
        }
    }

    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Time { until } => Some(*until),
            Self::Outage(outage) => outage.until,
            _ => None,
        }
    }

    pub fn tasks(&self) -> &[SessionId] {
        match self {
            Self::Children { tasks } | Self::Predecessors { tasks } => tasks,
            _ => &[],
        }
    }
}

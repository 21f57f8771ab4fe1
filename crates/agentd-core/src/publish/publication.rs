//! The push of one session's work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mode::Publish;
use crate::forge::pull_request::PullRequest;
use crate::names::{ProfileName, SessionId};
use crate::outcome::Outcome;
use crate::summary::{Masking, SessionResult, Summary};
use crate::units::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    pub branch: String,
    /// An approval is for this commit, and no other is pushed.
    pub commit: String,
    #[serde(flatten)]
    pub status: Status,
    /// Who approved, denied or retried it.
    pub uid: Option<u32>,
    /// Set while a push that is due waits for its remote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<Delay>,
    /// As it stood after the push.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Delay {
    pub since: Timestamp,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Status {
    Waiting {
        number: u64,
    },
    Pushing,
    Published,
    Failed {
        reason: String,
    },
    /// No retry changes this.
    Withheld {
        reason: String,
    },
    Denied,
    /// The pull request's branch has commits that the work lacks. A follow-up merges them.
    Overtaken,
}

impl Publication {
    /// The push for a session that succeeded with work to show, and otherwise `None`.
    pub fn of(summary: &Summary) -> Option<Self> {
        let result = summary.result.as_ref()?;
        // A child's work goes to its parent.
        if result.ending.outcome != Outcome::Success || summary.task.handover.is_some() {
            return None;
        }

        let saved = result.changes.work()?;
        let own_branch = branch_of(&summary.profile, summary.session_id);
        let status = match reason_to_withhold(result) {
            Some(reason) => Status::Withheld { reason },
            None => Status::Pushing,
        };
        Some(Self {
            branch: summary.task.pull_branch.clone().unwrap_or(own_branch),
            commit: saved.commit.clone(),
            status,
            uid: None,
            delay: None,
            pull_request: None,
        })
    }

    /// By the session's own profile, or by that of work which it has taken.
    pub fn needs_approval(summary: &Summary) -> bool {
        let is_inherited = summary.result.as_ref().is_some_and(|it| it.changes.needs_approval);
        summary.publish == Publish::Approve || is_inherited
    }

    pub fn sentence(&self, summary: &Summary) -> String {
        let branch = &self.branch;
        let id = summary.short_id();
        let refs = summary.result.iter().flat_map(|result| &result.changes.refs);
        let saved_refs = refs.filter(|saved| !saved.set_aside).count();

        let place = match &self.pull_request {
            Some(pull) => format!("the pull request {}", pull.url),
            None => format!("the branch {branch}"),
        };

        match &self.status {
            Status::Waiting { number } => format!(
                "{:.12} waits to be pushed: see agentd diff {id}, then agentd approve {number}",
                self.commit
            ),
            Status::Pushing => match &self.delay {
                Some(Delay { cause, .. }) => {
                    format!("the work will be pushed to {branch} once the remote is back: {cause}")
                }
                None => format!("the work is being pushed to {branch}"),
            },
            Status::Published if saved_refs > 1 => {
                format!(
                    "{place} has a part of the work; agentd apply {id} gives the other \
                     branches and stashes too"
                )
            }
            Status::Published if self.pull_request.is_some() => format!("the work is in {place}"),
            Status::Published => format!("the work is on {place}"),
            Status::Failed { reason } => {
                format!("the push failed (agentd publish {id} tries again): {reason}")
            }
            Status::Withheld { reason } => format!("the work is not published, because {reason}"),
            Status::Denied => "the operator denied the push".into(),
            Status::Overtaken => {
                format!("{place} has commits that the work lacks, which a follow-up merges first")
            }
        }
    }
}

pub fn branch_of(profile: &ProfileName, id: SessionId) -> String {
    format!("agentd/{profile}/{id}")
}

fn reason_to_withhold(SessionResult { changes, masking, .. }: &SessionResult) -> Option<String> {
    if let Some(name) = changes.credentials_found.first() {
        return Some(format!("it contains the credential {name}"));
    }
    if *masking == Masking::Incomplete {
        return Some("its masking is incomplete, so it may contain a credential".into());
    }
    if let Some(kept) = &changes.kept_checkout {
        return Some(format!("only a part of it is in the record: {}", kept.reason));
    }
    changes.unfinished.map(|unfinished| unfinished.to_string()).or_else(|| changes.withheld.clone())
}

//! What a push does about its pull request.

use super::model::Pull;
use super::pull_request::{PullRequest, PullState};

#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    /// One that was `closed` is reopened, if the forge allows that.
    Open {
        closed: Option<u64>,
    },
    Keep(PullRequest),
    /// It has been merged or closed while the session ran, so nothing is pushed.
    TooLate(PullRequest),
}

impl Opening {
    /// `known` is how the pull request stood when the session began, and `found` how it stands now.
    pub fn choose(known: Option<&PullRequest>, found: Option<&Pull>) -> Self {
        let Some(found) = found else { return Self::Open { closed: None } };
        let was_closed = known.is_some_and(|known| known.state == PullState::Closed);

        match found.state {
            PullState::Open => Self::Keep(found.into()),
            // Someone has started the task again since.
            PullState::Closed if was_closed => Self::Open { closed: Some(found.number) },
            _ => Self::TooLate(found.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pull(state: PullState) -> Pull {
        Pull { number: 3, url: "u".into(), state, base: "main".into(), closed_at: None }
    }

    #[test]
    fn only_a_task_that_was_started_again_reopens_its_pull_request() {
        let choose =
            |known, found| Opening::choose(Some(&(&pull(known)).into()), Some(&pull(found)));

        assert_eq!(choose(PullState::Closed, PullState::Closed), Opening::Open { closed: Some(3) });
        assert_eq!(
            choose(PullState::Open, PullState::Closed),
            Opening::TooLate((&pull(PullState::Closed)).into())
        );
        assert_eq!(
            choose(PullState::Closed, PullState::Merged),
            Opening::TooLate((&pull(PullState::Merged)).into())
        );
        assert!(matches!(choose(PullState::Closed, PullState::Open), Opening::Keep(_)));
    }
}

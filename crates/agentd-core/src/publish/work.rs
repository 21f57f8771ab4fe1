//! Which of a session's saved refs is its work: the one that is pushed, or that another task takes.

use std::collections::BTreeSet;

use crate::summary::{Changes, SavedRef, Summary};

/// Where the built-in agent leaves a subagent's work that it has not merged.
const SUBAGENT_BRANCHES: &str = "refs/heads/agentd-subagent/";

impl SavedRef {
    /// A stash is what the session chose to leave out.
    pub fn is_own_branch(&self) -> bool {
        !self.set_aside && !self.source.starts_with("stash")
    }
}

impl Changes {
    pub fn work(&self) -> Option<&SavedRef> {
        self.refs.first().filter(|saved| saved.is_own_branch())
    }
}

/// What a child has added to the work that it was handed, if anything.
pub fn work_for_parent(child: &Summary) -> Option<&SavedRef> {
    let handed = &child.task.handover.as_ref()?.changes.refs;
    let is_new = |saved: &&SavedRef| handed.iter().all(|old| old.commit != saved.commit);
    child.result.as_ref()?.changes.refs.iter().filter(|saved| saved.is_own_branch()).find(is_new)
}

/// The refs in a clone that hold other tasks' work, each with the commit that it came with.
#[derive(Clone, Debug, Default)]
pub struct TakenRefs(BTreeSet<(String, String)>);

impl TakenRefs {
    pub fn add(&mut self, name: &str, commit: &str) {
        self.0.insert((name.to_owned(), commit.to_owned()));
    }

    pub fn has(&self, name: &str, commit: &str) -> bool {
        self.0.contains(&(name.to_owned(), commit.to_owned()))
    }

    /// For a ref that is not checked out.
    pub fn sets_aside(&self, name: &str, commit: &str) -> bool {
        self.has(name, commit) || name.starts_with(SUBAGENT_BRANCHES)
    }
}

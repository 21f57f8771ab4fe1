//! Which saved refs pass between a child and its parent, and which hold other tasks' work.

use std::collections::BTreeSet;

use crate::summary::{KeptCheckout, SavedRef, Summary};
use crate::text::shorten;

/// Where the built-in agent leaves a subagent's work that it has not merged.
const SUBAGENT_BRANCHES: &str = "refs/heads/agentd-subagent/";

/// What a child has added to the work that it was handed, if anything.
pub fn work_for_parent(child: &Summary) -> Option<&SavedRef> {
    new_branches(child).next()
}

/// What a child has made that its parent does not get, and where that is.
pub fn left_behind(child: &Summary) -> Option<String> {
    child.task.handover.as_ref()?;
    let mut parts = Vec::new();

    let given = work_for_parent(child).map(|saved| &saved.commit);
    let others = new_branches(child).filter(|saved| Some(&saved.commit) != given);
    let names: Vec<_> = others.map(|it| it.source.trim_start_matches("refs/heads/")).collect();
    if !names.is_empty() {
        parts.push(format!(
            "its other branches ({}), which the operator gets with agentd apply {}",
            shorten(&names.join(", "), 200),
            child.session_id
        ));
    }
    if let Some(KeptCheckout { path, reason, .. }) = &child.result.as_ref()?.changes.kept_checkout {
        parts.push(format!("what is only in its kept checkout, {path} on the host ({reason})"));
    }
    (!parts.is_empty()).then(|| parts.join("; and "))
}

fn new_branches(child: &Summary) -> impl Iterator<Item = &SavedRef> {
    let both = child.task.handover.as_ref().zip(child.result.as_ref());
    both.into_iter().flat_map(|(handover, result)| {
        let is_new =
            |it: &&SavedRef| handover.changes.refs.iter().all(|old| old.commit != it.commit);
        result.changes.refs.iter().filter(|saved| saved.is_own_branch()).filter(is_new)
    })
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

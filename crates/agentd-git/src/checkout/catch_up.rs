//! Gives a follow-up's clone what the pull request's branch has, so that its push needs no force.

use std::path::PathBuf;

use agentd_core::forge::inert_message;
use agentd_core::publish::Unpushed;
use anyhow::Result;

use super::merge::merge_commit;
use super::restore::uncommit;
use crate::layout::Layout;
use crate::pull_branch::{Branch, PullBranch};

/// A branch that has been merged.
pub struct Merged {
    pub branch: String,
    /// The paths that were committed with conflicts.
    pub conflicts: Vec<PathBuf>,
}

/// The earlier session's work has been restored, all of it as commits.
pub async fn catch_up(layout: &Layout, pull: &PullBranch, work: Unpushed) -> Result<Vec<Merged>> {
    let mut wanted: Vec<_> = [&pull.own].into_iter().chain(&pull.conflicting_base).collect();
    match work {
        Unpushed::Nothing => {
            layout.refresh_index().await?;
            layout.git().args(["reset", "-q", "--hard", &wanted.remove(0).head]).run().await?;
        }
        // git merges only commits, so a draft stays one if there is anything to merge.
        Unpushed::Draft if are_below_last_commit(layout, &wanted).await? => {
            uncommit(layout).await?;
            return Ok(Vec::new());
        }
        Unpushed::Draft | Unpushed::Commits => {}
    }

    let mut merged = Vec::new();
    for Branch { name, head } in wanted {
        let message = inert_message(&format!("Merge branch '{name}'"));
        let conflicts = merge_commit(layout, head, &message).await?;
        merged.push(Merged { branch: name.clone(), conflicts });
    }
    Ok(merged)
}

async fn are_below_last_commit(layout: &Layout, branches: &[&Branch]) -> Result<bool> {
    let heads = branches.iter().map(|branch| &branch.head);
    let lacking = layout.git().args(["rev-list", "-1"]).args(heads).args(["--not", "HEAD^@"]);
    Ok(lacking.text().await?.is_empty())
}

//! Merges others' work into a new clone, and tells the session of the conflicts.

use std::path::PathBuf;

use agentd_config::Config;
use agentd_core::mask::Masker;
use agentd_core::publish::{Unpushed, merge_message};
use agentd_core::summary::Summary;
use agentd_core::task::{Conflict, TaskId};
use agentd_git::{Merged, PullBranch, StoredWork};
use anyhow::{Context, Result};

use super::files::SessionFiles;
use super::inheritance;
use crate::session::ports::StartingPoint;
use crate::store::ledger::{Ledger, TaskIndex};
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

pub struct Merging<'a> {
    pub summary: &'a Summary,
    pub files: &'a SessionFiles,
    pub state: &'a StateDir,
    pub records: &'a Records,
    pub ledger: &'a Ledger,
    pub config: &'a Config,
}

impl Merging<'_> {
    /// The clone has the work of `earlier`, if there is any.
    pub async fn pull_branch(
        &self,
        pull: &PullBranch,
        unpushed: Unpushed,
        earlier: Option<&Summary>,
    ) -> Result<StartingPoint> {
        let masker = self.masker_for(earlier.unwrap_or(self.summary)).await;
        let merged = self.files.folder.workspace().catch_up(pull, unpushed).await;
        let merged = merged.map_err(|error| masked(error, &masker));

        let mut conflicts = Vec::new();
        for Merged { branch, conflicts: paths } in
            merged.context("cannot merge the pull request's branch")?
        {
            if !paths.is_empty() {
                conflicts.push(Conflict::with_branch(&branch, masked_paths(&paths, &masker)));
            }
        }
        Ok(StartingPoint {
            conflicts: Conflict::paths_of(&conflicts),
            wake: Conflict::wake_of_follow_up(&conflicts, self.summary.task.wake.clone()),
            ..StartingPoint::default()
        })
    }

    pub async fn predecessors(&self) -> Result<StartingPoint> {
        let mut start = StartingPoint::default();
        let mut tasks = Vec::new();
        let mut conflicts = Vec::new();
        for &task_id in &self.summary.task.after {
            let Some(other) = self.with_work_to_merge(task_id).await? else { continue };

            let merged = self.merge(&other).await;
            let paths =
                merged.with_context(|| format!("cannot merge the work of task {task_id}"))?;
            if !paths.is_empty() {
                conflicts.push(Conflict::with_task(task_id, other.task.title.as_deref(), paths));
            }
            tasks.push(task_id);
            start.merged.push(other.session_id);
        }

        start.conflicts = Conflict::paths_of(&conflicts);
        start.wake = Conflict::wake(&conflicts, &tasks, self.summary.task.wake.clone());
        Ok(start)
    }

    /// The session that holds the task's work, unless the base has that or cannot take it.
    async fn with_work_to_merge(&self, task: TaskId) -> Result<Option<Summary>> {
        let index = TaskIndex(self.ledger);
        let Some(other) = index.last_with_work(task).await? else { return Ok(None) };
        let latest = index.sessions(&[task]).await?.pop();

        let is_in_base = latest.is_some_and(|it| it.summary.task.is_merged_since(&other.task));
        let changes = other.result.as_ref().map(|result| &result.changes);
        let has_work = changes.is_some_and(|it| it.work().is_some() || it.kept_checkout.is_some());
        Ok((has_work && !is_in_base && other.repo_url == self.summary.repo_url).then_some(other))
    }

    /// Returns the paths that have conflicts, masked.
    async fn merge(&self, other: &Summary) -> Result<Vec<String>> {
        self.records.verify(other).await?;
        let Some(saved) = other.result.as_ref().and_then(|it| it.changes.work()) else {
            return Ok(Vec::new());
        };

        let masker = self.masker_for(other).await;
        let bundle = self.records.of(other).bundle();
        let work = StoredWork::new(other, &saved.commit, bundle, &self.state.cache());
        let message = merge_message(other, &masker);
        let merged = self.files.folder.workspace().merge(&work, &message).await;
        Ok(masked_paths(&merged.map_err(|error| masked(error, &masker))?, &masker))
    }

    /// It knows the credentials that have been found in the work of `session`.
    async fn masker_for(&self, session: &Summary) -> Masker {
        let found = session.result.iter().flat_map(|it| &it.changes.credentials_found);
        let names = found.cloned().collect();
        Masker::new(&inheritance::secrets_named(&names, self.config, session).await)
    }
}

fn masked_paths(paths: &[PathBuf], masker: &Masker) -> Vec<String> {
    paths.iter().map(|path| masker.text(&path.to_string_lossy())).collect()
}

/// An error that holds no credential keeps its type.
fn masked(error: anyhow::Error, masker: &Masker) -> anyhow::Error {
    let text = format!("{error:#}");
    let masked = masker.text(&text);
    if masked == text { error } else { anyhow::Error::msg(masked) }
}

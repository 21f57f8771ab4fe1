//! Gives a pushed branch its one pull request.

use std::sync::Arc;

use agentd_config::Profile;
use agentd_core::forge::{Opening, PullRequest, PullState, pull_description, pull_title};
use agentd_core::summary::Summary;
use agentd_forge::{Forge, NewPull};
use anyhow::{Context, Result, ensure};

use super::account::account_of;
use crate::forge_clients::ForgeClients;
use crate::store::ledger::{Ledger, TaskIndex};
use crate::store::records::Records;
use crate::store::requests::Requests;

pub struct Opener {
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub requests: Arc<Requests>,
    pub clients: Arc<ForgeClients>,
}

impl Opener {
    /// Asked before the push, so that a branch whose pull request has ended is not made anew.
    pub async fn plan(
        &self,
        profile: &Profile,
        summary: &Summary,
        branch: &str,
    ) -> Result<Opening> {
        let is_same_repo =
            profile.forge.as_ref().is_some_and(|it| it.location.is_of(&summary.repo_url));
        ensure!(is_same_repo, "the profile has no forge for this repository any more; restore it");

        let client = self.clients.of(profile)?;
        let forge = &*client.forge;
        let known = summary.task.pull_request.as_ref().filter(|it| it.state != PullState::Merged);
        let finding = async {
            Ok(match known {
                Some(known) => forge.pull(known.number).await?,
                None => forge.find_pull(branch, &base_of(summary, forge).await?).await?,
            })
        };
        Ok(Opening::choose(known, client.politely(finding).await?.as_ref()))
    }

    /// Reopens the pull request `closed`, or else opens one.
    pub async fn open(
        &self,
        profile: &Profile,
        summary: &Summary,
        branch: &str,
        closed: Option<u64>,
    ) -> Result<PullRequest> {
        let client = self.clients.of(profile)?;
        let forge = &*client.forge;
        let tree = TaskIndex(&self.ledger).tree(summary.root()).await?;
        let account = account_of(summary, &tree, &self.records, &client.masker)?;

        let opening = async {
            if let Some(number) = closed {
                match forge.reopen_pull(number).await {
                    // GitHub does not reopen one whose branch was deleted.
                    Err(agentd_forge::Error::Refused(_)) => {}
                    reopened => return Ok(reopened?),
                }
            }
            let pull = NewPull {
                branch,
                base: &base_of(summary, forge).await?,
                title: &pull_title(&account, &client.masker.text(&summary.title())),
                description: &pull_description(&account, summary.task.issue),
                is_draft: profile.forge.as_ref().is_some_and(|settings| settings.draft),
            };
            Ok(forge.open_pull(&pull).await?)
        };
        let opened = client.politely(opening).await.context("cannot open the pull request")?;
        Ok((&opened).into())
    }

    /// Tells the session that waits for the review which pull request that is of.
    pub async fn link(&self, sealed: &Summary, pull_request: &PullRequest) -> Result<()> {
        let _turn = self.requests.turn.lock().await;
        let latest = TaskIndex(&self.ledger).latest(sealed.task_id()).await?;
        let Some(mut held) = latest.filter(|latest| latest.hold.is_some()) else { return Ok(()) };

        let task = &mut held.summary.task;
        if task.pull_branch != sealed.task.pull_branch
            || task.pull_request.as_ref() == Some(pull_request)
        {
            return Ok(());
        }
        task.pull_request = Some(pull_request.clone());
        self.ledger.put(self.requests.stage(vec![held.into()]).await?).await
    }
}

/// Work that began at a tag or a commit goes to the default branch.
async fn base_of(summary: &Summary, forge: &dyn Forge) -> Result<String> {
    match &summary.branch {
        Some(branch) if summary.branch != summary.task.pull_branch => Ok(branch.clone()),
        _ => forge.repository().await?.default_branch.context(
            "the repository is empty, and a pull request needs a base; push a first commit",
        ),
    }
}

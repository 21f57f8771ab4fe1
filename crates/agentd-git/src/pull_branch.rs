//! How a pull request's branch stands to its base, before a follow-up's clone is made.

use std::path::Path;

use anyhow::Result;

use crate::mirror::Mirror;
use crate::origin::Origin;
use crate::trial::{self, OldGit};

/// A branch of the remote.
pub struct Branch {
    pub name: String,
    pub head: String,
}

pub struct PullBranch {
    pub(crate) own: Branch,
    /// Set if the two conflict.
    pub(crate) conflicting_base: Option<Branch>,
    /// The newest commit of the base that the work will have. The clone is made there, so that
    /// what has come from the base is no part of the session's work.
    pub(crate) fork: Option<String>,
}

impl PullBranch {
    /// `None` if the remote lacks the branch `name`. The base is the branch of `origin`. Work that
    /// will be restored builds on `earlier_fork`. `scratch` is a free path.
    pub(crate) async fn find(
        name: &str,
        origin: &Origin,
        earlier_fork: Option<&str>,
        mirror: &Mirror,
        scratch: &Path,
    ) -> Result<Option<Self>> {
        let branch = |name: &str| {
            Some(Branch { name: name.to_owned(), head: origin.refs.head_of(name)?.clone() })
        };
        let Some(own) = branch(name) else { return Ok(None) };
        let Some(base) = origin.target.branch.as_deref().and_then(branch) else {
            return Ok(Some(Self { own, conflicting_base: None, fork: None }));
        };

        let conflicts = trial::conflicts(mirror, scratch, &[Some(&own.head)], &base.head).await;
        let has_conflicts = match conflicts {
            // Feedback can still be acted on.
            Err(error) if error.is::<OldGit>() => false,
            conflicts => !conflicts?.concat().is_empty(),
        };
        if has_conflicts {
            let fork = Some(base.head.clone());
            return Ok(Some(Self { own, conflicting_base: Some(base), fork }));
        }

        let work = [own.head.as_str()].into_iter().chain(earlier_fork);
        let fork = mirror.merge_base(&base.head, work).await?;
        Ok(Some(Self { own, conflicting_base: None, fork }))
    }
}

//! Keeps a branch to one pull request, on any forge.

use agentd_core::forge::{Pull, PullState};
use agentd_core::text::shorten;

use crate::error::{Error, Result};
use crate::forge::{Forge, NewPull};

/// The least that any forge takes.
const MAX_TITLE_CHARS: usize = 255;

pub fn title(pull: &NewPull<'_>, draft_prefix: &str) -> String {
    let prefix = if pull.is_draft { draft_prefix } else { "" };
    shorten(&format!("{prefix}{}", pull.title), MAX_TITLE_CHARS).into_owned()
}

pub fn open_or_newest(pulls: impl IntoIterator<Item = Pull>) -> Option<Pull> {
    pulls.into_iter().max_by_key(|pull| (pull.state == PullState::Open, pull.number))
}

/// It looks first, because a forge refuses a second pull request only if the base is the same.
pub async fn open_once(
    forge: &impl Forge,
    pull: &NewPull<'_>,
    create: impl Future<Output = Result<Pull>>,
) -> Result<Pull> {
    if let Some(open) = find_open(forge, pull).await? {
        return Ok(open);
    }

    match create.await {
        Err(Error::Refused(cause)) if cause.contains("already exists") => {
            find_open(forge, pull).await?.ok_or(Error::Away { cause, retry_after: None })
        }
        Err(Error::Refused(cause)) => Err(Error::Refused(format!(
            "cannot open a pull request from {} into {}, which must both exist and differ: {cause}",
            pull.branch, pull.base
        ))),
        other => other,
    }
}

async fn find_open(forge: &impl Forge, pull: &NewPull<'_>) -> Result<Option<Pull>> {
    let found = forge.find_pull(pull.branch, pull.base).await?;
    Ok(found.filter(|found| found.state == PullState::Open))
}

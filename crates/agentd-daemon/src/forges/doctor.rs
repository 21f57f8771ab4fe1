//! What `agentd doctor` asks of a forge. It changes nothing there.

use agentd_config::Profile;
use agentd_forge::Error;
use anyhow::{Context, Result};

use crate::forge_clients::ForgeClients;

/// Each problem is a sentence with its remedy. It fails if the repository cannot be read at all.
pub async fn check_forge(profile: &Profile) -> Result<Vec<String>> {
    let settings = profile.forge.as_ref().context("the profile has no forge")?;
    let client = ForgeClients::default().of(profile)?;
    let forge = &client.forge;

    let repository = forge.repository().await?;
    let mut problems = repository.missing_rights;
    if let Some(label) = &settings.label {
        if !repository.has_issues {
            problems.push("Issues are off; turn them on, or remove label from the config.".into());
        } else if !forge.has_label(label).await? {
            problems.push(format!("There is no label {label}; create it, or correct the config."));
        }
    }

    let mut head = None;
    if let Some(branch) = &repository.default_branch {
        head = forge.head_of(branch).await?;
    }
    match head {
        Some(head) => match forge.checks(&head).await {
            Err(Error::Refused(cause)) => problems.push(format!("Checks cannot be read: {cause}")),
            checks => drop(checks?),
        },
        None => problems.push("The repository is empty; push a first commit.".into()),
    }
    Ok(problems)
}

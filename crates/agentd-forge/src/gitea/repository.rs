//! A repository's settings, labels and branches.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::common::issues::{has_own_label, is_among};
use crate::error::{Result, empty_if_refused};
use crate::forge::Repository;
use crate::http::{Client, escape, escape_parts, list};
use crate::rights::{Hindrances, lacks_scope, try_reading};

const SCOPES: [&str; 2] = ["write:repository", "write:issue"];

#[derive(Deserialize)]
struct Settings {
    default_branch: Option<String>,
    empty: Option<bool>,
    archived: Option<bool>,
    has_issues: Option<bool>,
    has_pull_requests: Option<bool>,
    external_tracker: Option<IgnoredAny>,
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    push: bool,
}

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

pub async fn read(client: &Client) -> Result<Repository> {
    let issues = client.repo("issues?limit=1");
    let (reply, scopes, unreadable) = tokio::try_join!(
        client.repository(),
        scopes(client),
        try_reading(client, issues, "issues", "the scope write:issue"),
    )?;
    let settings: Settings = client.parse(&reply)?;

    let has_issues = settings.has_issues != Some(false) && settings.external_tracker.is_none();
    let hindrances = Hindrances {
        is_archived: settings.archived == Some(true),
        denies_push: settings.permissions.is_some_and(|may| !may.push),
        lacks_pulls: settings.has_pull_requests == Some(false),
    };
    let mut missing_rights = hindrances.sentences("Write");
    match scopes {
        Some(scopes) => {
            let lacking = SCOPES.into_iter().filter(|scope| !scopes.contains(scope));
            missing_rights.extend(lacking.map(lacks_scope));
        }
        None => missing_rights.extend(unreadable),
    }

    let default_branch = settings.default_branch.filter(|_| settings.empty != Some(true));
    Ok(Repository { default_branch, has_issues, missing_rights })
}

/// Gitea names a token's scopes only when it refuses it, so this asks for what agentd needs no
/// scope for. Forgejo never names them.
async fn scopes(client: &Client) -> Result<Option<String>> {
    let refusal = client.fetch(client.api("notifications/new")).await?.message();
    Ok(refusal.and_then(|words| Some(words.split_once("token scope=")?.1.to_owned())))
}

pub async fn has_label(client: &Client, label: &str) -> Result<bool> {
    if has_own_label(client, label).await? {
        return Ok(true);
    }

    // Gitea refuses if the owner is a person, or the token lacks read:organization.
    let owner = client.path.split('/').next().unwrap_or_default();
    let labels = list(client, client.api(&format!("orgs/{}/labels", escape(owner)))).await;
    Ok(is_among(&empty_if_refused(labels.map(|it| it.items))?, label))
}

pub async fn head_of(client: &Client, branch: &str) -> Result<Option<String>> {
    let url = client.repo(&format!("branches/{}", escape_parts(branch)));
    Ok(client.get_optional::<Branch>(url).await?.map(|branch| branch.commit.id))
}

//! A repository's settings and branches.

use futures_util::future::try_join_all;
use reqwest::StatusCode;
use serde::Deserialize;

use crate::common::user::User;
use crate::error::{Error, Result};
use crate::forge::Repository;
use crate::http::{Client, escape_parts};
use crate::rights::{Hindrances, lacks_scope, try_reading};

#[derive(Deserialize)]
pub struct Settings {
    pub owner: User,
    pub html_url: String,
    default_branch: String,
    private: bool,
    archived: Option<bool>,
    has_issues: Option<bool>,
    has_pull_requests: Option<bool>,
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    push: bool,
}

#[derive(Deserialize)]
struct Reference {
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    sha: String,
}

/// They have the present name, if the repository was renamed or given away.
pub async fn settings(client: &Client) -> Result<Settings> {
    client.parse(&client.repository().await?)
}

pub async fn read(client: &Client, is_app: bool) -> Result<Repository> {
    let reply = client.repository().await?;
    let settings: Settings = client.parse(&reply)?;

    let has_issues = settings.has_issues != Some(false);
    let hindrances = Hindrances {
        is_archived: settings.archived == Some(true),
        denies_push: !is_app && settings.permissions.is_some_and(|may| !may.push),
        lacks_pulls: settings.has_pull_requests == Some(false),
    };
    let mut missing_rights = hindrances.sentences("Write");

    // An empty repository names a default branch too.
    let (exists, head) = match head_of(client, &settings.default_branch).await {
        Ok(head) => (head.is_some(), head),
        Err(Error::Refused(_)) => {
            missing_rights.push("The token may not read the code; give it Contents: write.".into());
            (true, None)
        }
        Err(error) => return Err(error),
    };

    match reply.header("x-oauth-scopes") {
        Some(scopes) if is_enough(scopes, settings.private) => {}
        Some(_) => missing_rights.push(lacks_scope("repo")),
        None => missing_rights.extend(unreadable(client, head.as_deref()).await?),
    }
    Ok(Repository {
        default_branch: exists.then_some(settings.default_branch),
        has_issues,
        missing_rights,
    })
}

fn is_enough(scopes: &str, is_private: bool) -> bool {
    let mut scopes = scopes.split(',').map(str::trim);
    scopes.any(|scope| scope == "repo" || (scope == "public_repo" && !is_private))
}

/// GitHub does not tell a fine-grained token's permissions, and only reading can be tried.
async fn unreadable(client: &Client, commit: Option<&str>) -> Result<Vec<String>> {
    let mut trials = vec![
        ("issues".to_owned(), "issues", "Issues: write"),
        ("pulls".to_owned(), "pull requests", "Pull requests: write"),
    ];
    if let Some(commit) = commit {
        trials.push((format!("commits/{commit}/status"), "statuses", "Commit statuses: read"));
        let right = "Checks: read, or use a classic token";
        trials.push((format!("commits/{commit}/check-runs"), "checks", right));
    }

    let trials = trials.iter().map(|(path, what, right)| {
        try_reading(client, client.repo(&format!("{path}?per_page=1")), what, right)
    });
    Ok(try_join_all(trials).await?.into_iter().flatten().collect())
}

pub async fn head_of(client: &Client, branch: &str) -> Result<Option<String>> {
    let url = client.repo(&format!("git/ref/heads/{}", escape_parts(branch)));
    let reply = client.fetch(url).await?;
    let is_empty = reply.status == StatusCode::CONFLICT && reply.message().is_some();
    if is_empty {
        return Ok(None);
    }
    Ok(client.accept_optional::<Reference>(&reply).await?.map(|it| it.object.sha))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn public_repo_is_enough_only_for_a_public_repository() {
        assert!(is_enough("gist, repo", true) && is_enough("public_repo", false));
        assert!(!is_enough("public_repo, repo:status", true) && !is_enough("", false));
    }
}

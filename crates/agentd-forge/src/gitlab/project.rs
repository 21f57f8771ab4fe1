//! A project's settings and branches.

use serde::Deserialize;

use crate::error::Result;
use crate::forge::Repository;
use crate::http::{Client, escape};
use crate::rights::{Hindrances, lacks_scope};

const DEVELOPER: u64 = 30;

#[derive(Deserialize)]
struct Settings {
    default_branch: Option<String>,
    empty_repo: Option<bool>,
    archived: Option<bool>,
    visibility: Option<String>,
    issues_access_level: Option<String>,
    merge_requests_access_level: Option<String>,
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    project_access: Option<Access>,
    group_access: Option<Access>,
}

#[derive(Deserialize)]
struct Access {
    access_level: u64,
}

#[derive(Deserialize)]
struct Token {
    scopes: Vec<String>,
}

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

impl Settings {
    fn denies_push(&self) -> bool {
        let roles = self.permissions.iter().flat_map(|it| [&it.project_access, &it.group_access]);
        match roles.flatten().map(|access| access.access_level).max() {
            Some(level) => level < DEVELOPER,
            // Whoever sees a private project has some role, such as through an invited group.
            None => self.visibility.as_deref() != Some("private"),
        }
    }
}

pub async fn read(client: &Client) -> Result<Repository> {
    let (reply, token) = tokio::try_join!(
        client.repository(),
        client.get_if_offered::<Token>(client.api("personal_access_tokens/self")),
    )?;
    let settings: Settings = client.parse(&reply)?;

    let has_issues = settings.issues_access_level.as_deref() != Some("disabled");
    let hindrances = Hindrances {
        is_archived: settings.archived == Some(true),
        denies_push: settings.denies_push(),
        lacks_pulls: settings.merge_requests_access_level.as_deref() == Some("disabled"),
    };
    let mut missing_rights = hindrances.sentences("Developer");
    // A fine-grained token has no scopes that would tell.
    let may_write = |scope: &String| scope == "api" || scope == "granular";
    if token.is_some_and(|token| !token.scopes.iter().any(may_write)) {
        missing_rights.push(lacks_scope("api"));
    }

    let default_branch = settings.default_branch.filter(|_| settings.empty_repo != Some(true));
    Ok(Repository { default_branch, has_issues, missing_rights })
}

pub async fn head_of(client: &Client, branch: &str) -> Result<Option<String>> {
    let url = client.repo(&format!("repository/branches/{}", escape(branch)));
    Ok(client.get_optional::<Branch>(url).await?.map(|branch| branch.commit.id))
}

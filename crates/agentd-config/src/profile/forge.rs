//! `[profiles.forge]`.

use std::time::Duration;

use agentd_core::forge::{Kind, Location, Senders, Settings};
use agentd_core::publish::Publish;
use agentd_core::repo::RepoUrl;
use agentd_core::units::parse_duration;

use crate::cross_checks::CrossChecks;
use crate::reader::{Table, boolean, strings, whole_number};

const DEFAULT_POLL: Duration = Duration::from_secs(60);
const DEFAULT_MAX_FOLLOWUPS: u32 = 10;
const DEFAULT_MAX_OPEN: u32 = 5;

pub(super) fn read(
    profile: &mut Table,
    repo: Option<&RepoUrl>,
    publish: Option<Publish>,
    checks: &mut CrossChecks,
) -> Option<Settings> {
    if profile.has("forge") {
        check_profile(profile, publish);
    } else if publish == Some(Publish::PullRequest) {
        profile.refuse(
            "publish",
            "this needs to know whose reviews count; add forge = { senders = [\"YOUR-LOGIN\"] }",
        );
    }
    profile.table("forge", "[profiles.forge]", |table| read_table(table, repo, checks))?
}

fn check_profile(profile: &Table, publish: Option<Publish>) {
    if !profile.has("repo") {
        profile.refuse("forge", "this needs repo, the repository on that forge");
    }
    if !profile.has("repo_token_source") {
        profile.refuse("forge", "this needs repo_token_source, whose token serves the forge's API");
    }
    let is_unreadable = publish.is_none() && profile.has("publish");
    if !is_unreadable && !matches!(publish, Some(Publish::PullRequest | Publish::Approve)) {
        profile.refuse("forge", "this needs publish = \"pull-request\", or \"approve\"");
    }
}

fn read_table(
    table: &mut Table,
    repo: Option<&RepoUrl>,
    checks: &mut CrossChecks,
) -> Option<Settings> {
    if !table.has("senders") {
        table.refuse(
            "senders",
            "this needs senders, because anyone can write on a public repository; list the logins \
             whose labels, comments and reviews count",
        );
    }

    let senders = table.get("senders", |value| Senders::new(&strings(value)?));
    let label = table.text("label", label);
    let poll = table.text("poll", poll);
    let max_followups = table.get("max_followups", whole_number(0..=100));
    let max_open = table.get("max_open", whole_number(1..=10_000));
    let draft = table.get("draft", boolean);
    let location = read_location(table, repo)?;

    if let Some(label) = &label {
        let key = format!("{} {} {label}", location.api_url, location.path).to_lowercase();
        if let Some(line) = checks.labels.insert(key, table.location("label").line) {
            let problem =
                format!("line {line} gives this label to another profile; choose another");
            table.refuse("label", &problem);
        }
    }
    Some(Settings {
        location,
        senders: senders?,
        label,
        poll: poll.unwrap_or(DEFAULT_POLL),
        max_followups: max_followups.unwrap_or(DEFAULT_MAX_FOLLOWUPS),
        max_open: max_open.unwrap_or(DEFAULT_MAX_OPEN),
        draft: draft.unwrap_or(false),
    })
}

fn read_location(table: &mut Table, repo: Option<&RepoUrl>) -> Option<Location> {
    let kind = table.choice("kind", "write github, gitea (also for Forgejo) or gitlab");
    let api_url = table.text("api_url", Location::check_api_url);
    let repo = repo?;

    let known = Kind::of(repo);
    if known.is_none() && !table.has("kind") {
        table.refuse(
            "kind",
            "the host of repo does not say which forge it is; add kind = \"github\", \"gitea\" or \
             \"gitlab\"",
        );
    }
    if let (Some(kind), Some(known)) = (kind, known)
        && kind != known
    {
        table.refuse("kind", &format!("repo is on {known}; remove this key"));
    }

    let location = Location::new(repo, kind.or(known)?, api_url);
    location.inspect_err(|problem| table.refuse("repo", &format!("{problem}; correct repo"))).ok()
}

fn label(text: &str) -> Result<String, String> {
    match text.trim() {
        // The forges take a comma to part two labels.
        label if label.is_empty() || label.contains([',', '\n']) => {
            Err("write the name of one label, without a comma".into())
        }
        label => Ok(label.to_owned()),
    }
}

fn poll(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        poll if poll < Duration::from_secs(1) => Err("the least is 1s".into()),
        poll => Ok(poll),
    }
}

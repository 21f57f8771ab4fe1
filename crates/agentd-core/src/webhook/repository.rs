//! Which repository a delivery is about. Hosts are not compared, because one forge has many names:
//! an ssh alias, an internal address, a public one.

use serde_json::Value;
use url::Url;

use super::payload::texts;
use crate::repo::RepoUrl;

const NAMES: [&str; 2] = ["/repository/full_name", "/project/path_with_namespace"];
/// Their paths differ from the name if the forge is served from a folder.
const ADDRESSES: [&str; 6] = [
    "/repository/clone_url",
    "/repository/ssh_url",
    "/repository/git_http_url",
    "/repository/git_ssh_url",
    "/project/git_http_url",
    "/project/git_ssh_url",
];

/// `owner/site`, of any form of address or of the name itself.
fn path_of(address: &str) -> String {
    let path = match Url::parse(address) {
        Ok(url) if url.has_host() => url.path().to_owned(),
        _ => address.split_once(':').map_or(address, |(_, path)| path).to_owned(),
    };
    let path = path.trim_matches('/').to_lowercase();
    path.strip_suffix(".git").unwrap_or(&path).to_owned()
}

/// The name of the payload's repository, if that is none of `listed`. An empty list stands for `repo`.
pub fn foreign_name<'a>(payload: &'a Value, listed: &[String], repo: &RepoUrl) -> Option<&'a str> {
    let wanted: Vec<String> = match listed {
        // A folder has no name on a forge.
        [] if repo.is_local() => return None,
        [] => vec![path_of(repo.as_str())],
        _ if listed.iter().any(|name| name == "*") => return None,
        _ => listed.iter().map(|name| path_of(name)).collect(),
    };

    let found = [texts(payload, &NAMES), texts(payload, &ADDRESSES)].concat();
    if found.iter().any(|name| wanted.contains(&path_of(name))) {
        return None;
    }
    found.first().copied()
}

//! Which repository a delivery is about. Hosts are not compared, because one forge has many names:
//! an ssh alias, an internal address, a public one.

use url::Url;

use super::Delivery;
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

impl Delivery {
    /// The name of its repository, if that is none of `listed`. An empty list stands for `repo`.
    pub(super) fn foreign_repository(&self, listed: &[String], repo: &RepoUrl) -> Option<&str> {
        let wanted: Vec<String> = match listed {
            // A folder has no name on a forge.
            [] if repo.is_local() => return None,
            [] => vec![path_of(repo.as_str())],
            _ if listed.iter().any(|name| name == "*") => return None,
            _ => listed.iter().map(|name| path_of(name)).collect(),
        };

        let found = [self.texts(&NAMES), self.texts(&ADDRESSES)].concat();
        if found.iter().any(|name| wanted.contains(&path_of(name))) {
            return None;
        }
        found.first().copied()
    }
}

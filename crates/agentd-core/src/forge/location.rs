//! Where a repository's API is.

use url::Url;

use crate::repo::RepoUrl;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(ascii_case_insensitive)]
pub enum Kind {
    GitHub,
    #[strum(serialize = "forgejo", to_string = "Gitea")]
    Gitea,
    GitLab,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub kind: Kind,
    /// Such as `https://api.github.com`, without a slash at its end.
    pub api_url: String,
    /// `owner/name`, with more parts for a GitLab subgroup.
    pub path: String,
}

impl Kind {
    pub fn of(repo: &RepoUrl) -> Option<Self> {
        match repo.endpoint()?.0.as_str() {
            "github.com" | "ssh.github.com" => Some(Self::GitHub),
            host if host.ends_with(".ghe.com") => Some(Self::GitHub),
            "codeberg.org" | "gitea.com" => Some(Self::Gitea),
            "gitlab.com" => Some(Self::GitLab),
            _ => None,
        }
    }
}

impl Location {
    /// `api_url` is from [`Self::check_api_url`].
    pub fn new(repo: &RepoUrl, kind: Kind, api_url: Option<String>) -> Result<Self, String> {
        let (origin, path) = repo.origin_and_path().ok_or("a local repository has no forge")?;
        let path = path.trim_matches('/');
        let parts: Vec<&str> = path.strip_suffix(".git").unwrap_or(path).split('/').collect();
        let Some(owner_at) = parts.len().checked_sub(2).filter(|_| !parts.contains(&"")) else {
            return Err("a forge's repository has an address that ends in OWNER/NAME".into());
        };

        let (folder, path) = parts.split_at(match kind {
            Kind::GitHub | Kind::Gitea => owner_at,
            Kind::GitLab => gitlab_folder_depth(&parts[..owner_at], api_url.as_deref()),
        });
        let site = [origin.as_str()].iter().chain(folder).copied().collect::<Vec<_>>().join("/");
        let api_url = api_url.unwrap_or_else(|| usual_api_url(kind, &site));
        Ok(Self { kind, api_url, path: path.join("/") })
    }

    /// By whichever protocol and host name.
    pub fn is_of(&self, repo: &RepoUrl) -> bool {
        let other = Self::new(repo, self.kind, Some(self.api_url.clone()));
        other.is_ok_and(|other| other.path.eq_ignore_ascii_case(&self.path))
    }

    pub fn check_api_url(text: &str) -> Result<String, String> {
        let url = RepoUrl::try_from(text.trim().trim_end_matches('/').to_owned()).ok();
        match url.filter(|url| url.as_str().starts_with("http") && url.as_str().contains("://")) {
            Some(url) if url.is_cleartext() => {
                Err("the token would travel unencrypted; use https".into())
            }
            Some(url) => Ok(url.as_str().to_owned()),
            None => Err("write a web address without a password or a query, such as \
                         https://git.example.com/api/v1"
                .into()),
        }
    }
}

/// A GitLab below a folder looks like one with subgroups, so only `api_url` can tell.
fn gitlab_folder_depth(parts: &[&str], api_url: Option<&str>) -> usize {
    let Some(url) = api_url.and_then(|url| Url::parse(url).ok()) else { return 0 };
    let folder = url.path().trim_end_matches("/api/v4").split('/').filter(|it| !it.is_empty());
    let folder: Vec<&str> = folder.collect();
    if parts.starts_with(&folder) { folder.len() } else { 0 }
}

fn usual_api_url(kind: Kind, site: &str) -> String {
    let host = site.strip_prefix("https://").unwrap_or_default();
    match kind {
        Kind::GitHub if matches!(host, "github.com" | "ssh.github.com") => {
            "https://api.github.com".into()
        }
        Kind::GitHub if host.ends_with(".ghe.com") => format!("https://api.{host}"),
        Kind::GitHub => format!("{site}/api/v3"),
        Kind::Gitea => format!("{site}/api/v1"),
        Kind::GitLab => format!("{site}/api/v4"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(repo: &str, kind: &str, api_url: Option<&str>) -> Result<String, String> {
        let repo = RepoUrl::try_from(repo.to_owned())?;
        let kind = kind.parse().ok().or(Kind::of(&repo)).ok_or("unknown host")?;
        let api_url = api_url.map(Location::check_api_url).transpose()?;
        let Location { api_url, path, .. } = Location::new(&repo, kind, api_url)?;
        Ok(format!("{api_url} {path}"))
    }

    #[test]
    fn the_api_follows_from_the_repository() {
        for (repo, kind, expected) in [
            ("https://github.com/a/b.git", "", "https://api.github.com a/b"),
            ("git@GitHub.com:a/b", "", "https://api.github.com a/b"),
            ("https://acme.ghe.com/a/b/", "", "https://api.acme.ghe.com a/b"),
            ("https://git.example/a/b.git", "GITHUB", "https://git.example/api/v3 a/b"),
            ("ssh://git@codeberg.org:2222/a/b.git", "", "https://codeberg.org/api/v1 a/b"),
            ("http://127.0.0.1:3000/git/a/b", "forgejo", "http://127.0.0.1:3000/git/api/v1 a/b"),
            ("https://git.example/a/b", "gitea", "https://git.example/api/v1 a/b"),
            ("https://gitlab.com/a/b/c.git", "", "https://gitlab.com/api/v4 a/b/c"),
        ] {
            assert_eq!(locate(repo, kind, None).as_deref(), Ok(expected), "{repo}");
        }
    }

    #[test]
    fn api_url_says_where_a_gitlab_below_a_folder_begins() {
        let found =
            locate("https://x.example/lab/a/b", "gitlab", Some("https://x.example/lab/api/v4/"));
        assert_eq!(found.as_deref(), Ok("https://x.example/lab/api/v4 a/b"));
    }

    #[test]
    fn what_is_no_forge_is_refused() {
        assert!(locate("https://github.com.example/a/b", "", None).is_err());
        assert!(locate("https://github.com/a", "", None).is_err());
        assert!(locate("/srv/a/b", "gitea", None).is_err());
        for api_url in ["http://git.example/api/v1", "https://a:b@git.example", "git.example/api"] {
            assert!(locate("https://git.example/a/b", "gitea", Some(api_url)).is_err());
        }
    }
}

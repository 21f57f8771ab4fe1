//! Repository addresses, and the rule for where a clone token may go.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::text::resembles_token;

/// An address that holds no secret, and that git cannot take for an option or a helper to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RepoUrl(String);

const FORMS: &str = "write https://…, http://…, git://…, ssh://…, git@host:path or a local path";
const NO_SECRETS: &str = "a URL must not hold a password or token; remove it, and name a variable \
                          that holds it in repo_token_source";

impl RepoUrl {
    /// `absolute` says where a local path starts.
    pub fn parse(text: &str, absolute: impl FnOnce(&str) -> PathBuf) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
            return Err(FORMS.into());
        }

        if let Some((scheme, rest)) = text.split_once("://") {
            let text = format!("{}://{rest}", scheme.to_lowercase());
            check_url(&text, rest)?;
            return Ok(Self(text));
        }

        // To git, a colon before the first slash means ssh.
        let first_part = text.split('/').next().unwrap_or_default();
        if let Some((host, path)) = first_part.split_once(':') {
            check_scp_form(host, path)?;
            return Ok(Self(text.to_owned()));
        }

        match absolute(text).into_os_string().into_string() {
            Ok(path) if path.starts_with('/') => Ok(Self(path)),
            _ => Err("a local repository needs an absolute path in UTF-8".into()),
        }
    }

    /// Like [`Self::parse`], for an address in someone's git config, which may hold a password.
    pub fn without_secrets(text: &str, absolute: impl FnOnce(&str) -> PathBuf) -> Option<Self> {
        let Some(mut url) = Url::parse(text).ok().filter(is_web) else {
            return Self::parse(text, absolute).ok();
        };
        url.set_username("").ok()?;
        url.set_password(None).ok()?;
        Self::parse(url.as_str(), absolute).ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_local(&self) -> bool {
        self.0.starts_with('/') || self.0.starts_with("file://")
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        if self.0.starts_with("file://") {
            Url::parse(&self.0).ok()?.to_file_path().ok()
        } else if self.is_local() {
            Some(PathBuf::from(&self.0))
        } else {
            None
        }
    }

    /// The same repository at the web address `origin`, if this is an ssh or git address of that
    /// very host.
    pub fn by_way_of(&self, origin: &str) -> Option<Self> {
        let (host, _) = self.endpoint()?;
        if self.web_url().is_some() || Url::parse(origin).ok()?.host_str()? != host {
            return None;
        }

        Self::try_from(format!("{origin}/{}", self.path()?)).ok()
    }

    /// Where the repository is on the web. An ssh or git address stands for its host's https.
    pub fn origin_and_path(&self) -> Option<(String, &str)> {
        let origin = match self.web_url() {
            Some(url) => url.origin().ascii_serialization(),
            None => format!("https://{}", self.endpoint()?.0),
        };
        Some((origin, self.path().unwrap_or_default()))
    }

    fn path(&self) -> Option<&str> {
        let path = match self.0.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?.1,
            None => self.0.split_once(':')?.1,
        };
        Some(path.trim_start_matches('/'))
    }

    /// The host and port that the address names. `git@host:path` is ssh.
    pub fn endpoint(&self) -> Option<(String, u16)> {
        if self.is_local() {
            return None;
        }

        let (host, rest) = self.0.split_once(':')?;
        let text = if rest.starts_with("//") { self.0.clone() } else { format!("ssh://{host}") };
        let url = Url::parse(&text).ok()?;

        let usual_port = if url.scheme() == "git" { 9418 } else { 22 };
        Some((url.host_str()?.to_lowercase(), url.port_or_known_default().unwrap_or(usual_port)))
    }

    fn web_url(&self) -> Option<Url> {
        Url::parse(&self.0).ok().filter(is_web)
    }

    /// Whether anything sent to this address would cross a network unencrypted.
    pub fn is_cleartext(&self) -> bool {
        self.web_url().is_some_and(|url| url.scheme() == "http" && !is_loopback(&url))
    }

    /// The origin that gets the token when this address is cloned for a profile whose own
    /// repository is `home`, or `None` if the token must stay back.
    pub fn token_origin(&self, home: Option<&Self>) -> Option<String> {
        if self.is_cleartext() {
            return None;
        }

        let origin = self.web_url()?.origin();
        if let Some(home) = home {
            let is_trusted = match home.web_url() {
                Some(url) => url.origin() == origin,
                // An ssh address stands for its host's usual https port.
                None => home.endpoint().map(|(host, _)| (host, 443)) == self.endpoint(),
            };
            if !is_trusted {
                return None;
            }
        }
        Some(origin.ascii_serialization())
    }

    pub fn default_token_user(&self) -> &'static str {
        match self.endpoint() {
            Some((host, _)) if host == "github.com" => "x-access-token",
            _ => "oauth2",
        }
    }
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// As in `git@host:path`.
fn check_scp_form(host: &str, path: &str) -> Result<(), String> {
    if path.contains('@') {
        Err(NO_SECRETS.into())
    } else if host.is_empty() || path.starts_with(':') || host.contains([' ', '\\']) {
        Err(FORMS.into())
    } else {
        Ok(())
    }
}

fn check_url(text: &str, after_scheme: &str) -> Result<(), String> {
    let authority = after_scheme.split('/').next().unwrap_or_default();
    let user = authority.rsplit_once('@').map_or("", |(user, _)| user);
    if user.contains(':') || resembles_token(user) || text.contains('?') {
        return Err(NO_SECRETS.into());
    }

    let url = Url::parse(text).map_err(|error| format!("{error}; {FORMS}"))?;
    let host_is_plain = !authority.is_empty()
        && !authority.contains(['\\', ' ', '#'])
        && url.host_str().is_some_and(|host| !host.starts_with('-'));
    match url.scheme() {
        "https" | "http" | "git" | "ssh" if host_is_plain => Ok(()),
        "file" if authority.is_empty() => Ok(()),
        _ => Err(FORMS.into()),
    }
}

impl TryFrom<String> for RepoUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text, |path| path.into())
    }
}

impl fmt::Display for RepoUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repo(text: &str) -> Result<RepoUrl, String> {
        RepoUrl::parse(text, |path| PathBuf::from("/base").join(path))
    }

    #[test]
    fn every_documented_form_names_its_endpoint() {
        for (text, endpoint) in [
            ("HTTPS://Example.com/a.git", Some(("example.com", 443))),
            ("https://org@example.com/a", Some(("example.com", 443))),
            ("http://127.0.0.1:3000/a", Some(("127.0.0.1", 3000))),
            ("git://example.com/a", Some(("example.com", 9418))),
            ("ssh://git@example.com:2222/a", Some(("example.com", 2222))),
            ("git@example.com:team/a.git", Some(("example.com", 22))),
            ("/srv/a:b", None),
        ] {
            let endpoint = endpoint.map(|(host, port)| (host.to_owned(), port));
            assert_eq!(repo(text).unwrap().endpoint(), endpoint, "{text}");
        }
        assert_eq!(repo("site").unwrap().as_str(), "/base/site");
    }

    #[test]
    fn secrets_options_and_helpers_are_refused_without_an_echo() {
        for text in [
            "https://me:hunter2@example.com/a",
            "https://me:hunter2/x@example.com/a",
            "ssh://me:hunter2@example.com/a",
            "me:hunter2@example.com:a",
            "https://ghp_hunter2F292c6912E77@example.com/a",
            "https://example.com/a?token=hunter2",
            "https://example.com\\@other.example/a",
            "ext::sh -c id",
            "--upload-pack=id",
            "ssh://-oProxyCommand=id/a",
            "ftp://example.com/a",
        ] {
            assert!(!repo(text).expect_err(text).contains("hunter2"));
        }
    }

    #[test]
    fn only_the_tokens_own_host_is_reached_over_the_web_instead_of_ssh() {
        let rerouted = |text| Some(repo(text).unwrap().by_way_of("https://a.example:8443")?.0);

        for same_host in [
            "git@a.example:team/lib.git",
            "gitea@A.example:/team/lib.git",
            "ssh://git@a.example:2222/team/lib.git",
            "git://a.example/team/lib.git",
        ] {
            assert_eq!(rerouted(same_host).unwrap(), "https://a.example:8443/team/lib.git");
        }
        for left_alone in [
            "git@b.example:team/lib.git",
            "git@a.example.b.example:lib",
            "a.example@b.example:lib",
            "https://a.example/lib",
            "/srv/a.example",
        ] {
            assert_eq!(rerouted(left_alone), None, "{left_alone}");
        }
    }

    #[test]
    fn an_upstream_loses_its_password() {
        let cleaned = |text| Some(RepoUrl::without_secrets(text, |path| path.into())?.0);

        assert_eq!(cleaned("https://me:hunter2@a.example/x").unwrap(), "https://a.example/x");
        assert_eq!(cleaned("git@a.example:x").unwrap(), "git@a.example:x");
        assert_eq!(cleaned("ext::sh -c id"), None);
    }

    #[test]
    fn the_token_goes_only_to_the_profiles_host_and_never_in_clear() {
        let origin = |target: &str, home: Option<&str>| {
            let home = home.map(|home| repo(home).unwrap());
            repo(target).unwrap().token_origin(home.as_ref())
        };
        let web_home = Some("https://a.example/y");
        let ssh_home = Some("git@a.example:y");
        let local_home = Some("/srv/y");

        for home in [web_home, ssh_home, None] {
            assert_eq!(origin("https://a.example/x", home).unwrap(), "https://a.example");
        }
        assert_eq!(origin("http://[::1]:8/x", None).unwrap(), "http://[::1]:8");

        for elsewhere in
            ["https://b.example/x", "https://a.example:8443/x", "https://a.example@b.example/x"]
        {
            assert_eq!(origin(elsewhere, web_home), None, "{elsewhere}");
        }
        assert_eq!(origin("https://a.example/x", local_home), None);

        assert_eq!(origin("http://a.example/x", Some("http://a.example/x")), None);
        for in_clear in ["http://localhost.example/x", "git://a.example/x"] {
            assert_eq!(origin(in_clear, None), None, "{in_clear}");
        }
    }
}

//! Talking to a repository's server.

use std::path::Path;
use std::time::Duration;

use agentd_core::mask::Masker;
use agentd_core::repo::RepoUrl;
use agentd_core::secret::NamedSecret;
use agentd_core::units::LONGEST;
use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::away::Away;
use crate::command::Git;
use crate::layout::remove_folder;
use crate::local::LocalClone;
use crate::refs::Refs;
use crate::shortage::Shortage;

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const TRANSFER_IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Remote {
    pub url: RepoUrl,
    pub token: Option<Token>,
}

#[derive(Clone)]
pub struct Token {
    /// The only scheme, host and port that may see it.
    pub origin: String,
    pub user: String,
    pub secret: NamedSecret,
}

impl Remote {
    /// git that sends the token unasked, which saves a round trip.
    pub(crate) fn git(&self) -> Result<Git> {
        let mut git = self.git_without_token();
        let Some(Token { origin, user, secret }) = &self.token else { return Ok(git) };

        // Basic, because GitHub and GitLab take nothing else for git.
        let basic = STANDARD.encode(format!("{user}:{}", secret.value.expose().trim()));
        let config = format!("[http \"{origin}/\"]\nextraHeader = Authorization: Basic {basic}\n");
        let path = git.secret_file(&config)?;
        Ok(git.setting("include.path", path))
    }

    /// git that gives the token when the server asks. git-lfs would add a header of ours to the
    /// one that the server has given it for a download, and servers refuse a request with two.
    pub(crate) fn git_for_lfs(&self) -> Result<Git> {
        let mut git = self.git_without_token();
        let Some(Token { origin, user, secret }) = &self.token else { return Ok(git) };

        let answer = format!("username={user}\npassword={}\n", secret.value.expose().trim());
        let path = git.secret_file(&answer)?;
        let helper = format!("!answer() {{ [ \"$1\" != get ] || cat {path}; }}; answer");
        Ok(git.setting(&format!("credential.{origin}.helper"), helper))
    }

    fn git_without_token(&self) -> Git {
        let git = Git::as_user()
            .in_folder("/".as_ref())
            .idle_timeout(TRANSFER_IDLE_TIMEOUT)
            .setting("core.hooksPath", "/dev/null");
        let Some(Token { origin, .. }) = &self.token else { return git };

        let git = git
            // git would take the token along to wherever it is sent.
            .setting(&format!("http.{origin}/.followRedirects"), "false")
            // The user's own helpers neither stand in for the token nor store it.
            .setting(&format!("credential.{origin}.helper"), "");
        // Plain http is for loopback alone, and a proxy is not that.
        if origin.starts_with("http:") {
            git.setting(&format!("http.{origin}/.proxy"), "")
        } else {
            git
        }
    }

    /// Runs the clone or the fetch that `command` makes for a source. `scratch` is a free path.
    pub(crate) async fn transfer(
        &self,
        scratch: &Path,
        command: impl FnOnce(Git, &str) -> Git,
    ) -> Result<()> {
        let transfer = async {
            let clone = LocalClone::at(&self.url).await?;
            let promisor = clone.as_ref().and_then(LocalClone::promisor);
            let Some((clone, promisor)) = clone.zip(promisor) else {
                return command(self.git()?, self.url.as_str()).run().await;
            };

            remove_folder(scratch).await?;
            clone.make_substitute(scratch, &promisor).await?;
            // git reports no progress while it gets the missing objects.
            let git = self.git()?.env("GIT_NO_LAZY_FETCH", "0").idle_timeout(LONGEST);
            let transferred = command(git, &scratch.to_string_lossy()).run().await;
            remove_folder(scratch).await?;
            transferred.context("it is a partial clone, so its own remote must be in reach too")
        };
        transfer.await.map_err(|error| self.explain(&error))
    }

    /// What the server has now.
    pub(crate) async fn list_refs(&self) -> Result<Refs> {
        // ls-remote gets every ref in either protocol, and the old one needs a round trip less.
        let git = self.git()?.idle_timeout(LIST_TIMEOUT).setting("protocol.version", "0");
        let words = [
            "ls-remote",
            "--symref",
            "--",
            self.url.as_str(),
            "HEAD",
            "refs/heads/*",
            "refs/tags/*",
        ];
        let listing = git.args(words).text().await.map_err(|error| self.explain(&error))?;
        Ok(Refs::parse(&listing))
    }

    /// The error of a transfer, with its remedy, and without the token.
    pub(crate) fn explain(&self, error: &anyhow::Error) -> anyhow::Error {
        let Self { url, token } = self;
        let secrets: Vec<NamedSecret> = token.iter().map(|token| token.secret.clone()).collect();
        let said = Masker::new(&secrets).text(&format!("{error:#}"));

        let shortage = Shortage::of(error);
        if shortage.is_none() && Away::is_in_words_of_git(&said, url) {
            return Away(format!("cannot use {url}: {}", said.trim_end_matches('.'))).into();
        }

        let token_name = token.as_ref().map(|token| token.secret.name.shown());
        let message = match (Cause::in_words_of_git(&said), token_name) {
            (Cause::Authentication, Some(name)) => format!(
                "Authentication failed for {url} with the token in {name}; check that it is \
                 current and has the rights that this needs ({said})"
            ),
            (Cause::Authentication, None) => format!(
                "Authentication failed for {url}, and no token was sent; repo_token_source names \
                 one, which goes only to the host of the profile's repo, over https ({said})"
            ),
            (Cause::Redirect, Some(name)) => format!(
                "{url} redirects, and the token in {name} follows no redirect; write the final \
                 address, which often ends in .git ({said})"
            ),
            _ => format!("cannot use {url}: {said}"),
        };
        Shortage::error(shortage, message)
    }
}

/// Why a transfer failed, as far as there is a remedy to name.
enum Cause {
    Authentication,
    Redirect,
    Other,
}

impl Cause {
    fn in_words_of_git(said: &str) -> Self {
        const AUTHENTICATION: [&str; 5] = [
            "could not read Username",
            "could not read Password",
            "Authentication failed",
            "error: 401",
            "error: 403",
        ];

        if AUTHENTICATION.iter().any(|words| said.contains(words)) {
            Self::Authentication
        } else if said.contains("error: 30") {
            Self::Redirect
        } else {
            Self::Other
        }
    }
}

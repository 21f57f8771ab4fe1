//! Talking to a repository's server.

use std::time::Duration;

use agentd_core::mask::Masker;
use agentd_core::repo::RepoUrl;
use agentd_core::secret::NamedSecret;
use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::command::Git;
use crate::refs::Refs;

const ASK_PATIENCE: Duration = Duration::from_secs(30);
const TRANSFER_PATIENCE: Duration = Duration::from_secs(120);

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
    pub(crate) fn git(&self) -> Result<Git> {
        let git = Git::as_user()
            .in_folder("/".as_ref())
            .patience(TRANSFER_PATIENCE)
            .setting("core.hooksPath", "/dev/null");
        let Some(Token { origin, user, secret }) = &self.token else { return Ok(git) };
        // Basic, because GitHub and GitLab take nothing else for git.
        let basic = STANDARD.encode(format!("{user}:{}", secret.value.expose().trim()));
        let git = git
            .secret_settings(&format!(
                "[http \"{origin}/\"]\nextraHeader = Authorization: Basic {basic}\n"
            ))?
            // git would take the header along to wherever it is sent.
            .setting(&format!("http.{origin}/.followRedirects"), "false")
            .setting(&format!("credential.{origin}.helper"), "");
        // Plain http is for loopback alone, and a proxy is not that.
        Ok(if origin.starts_with("http:") {
            git.setting(&format!("http.{origin}/.proxy"), "")
        } else {
            git
        })
    }

    /// What the server has now.
    pub(crate) async fn ask(&self) -> Result<Refs> {
        // ls-remote gets every ref in either protocol, and the old one needs a round trip less.
        let git = self.git()?.patience(ASK_PATIENCE).setting("protocol.version", "0");
        let words = [
            "ls-remote",
            "--symref",
            "--",
            self.url.as_str(),
            "HEAD",
            "refs/heads/*",
            "refs/tags/*",
        ];
        Ok(Refs::parse(&git.args(words).text().await.map_err(|error| self.explain(&error))?))
    }

    /// The error of a transfer, with its remedy, and without the token.
    pub(crate) fn explain(&self, error: &anyhow::Error) -> anyhow::Error {
        let Self { url, token } = self;
        let secrets: Vec<NamedSecret> = token.iter().map(|token| token.secret.clone()).collect();
        let said = Masker::new(&secrets).text(&format!("{error:#}"));
        let mentions = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        let refused = mentions(&[
            "could not read Username",
            "could not read Password",
            "Authentication failed",
            "error: 401",
            "error: 403",
        ]);
        match token.as_ref().map(|token| token.secret.name.shown()) {
            Some(name) if refused => {
                anyhow!(
                    "Authentication failed for {url} with the token in {name}; check that it is \
                     current and has the rights that this needs ({said})"
                )
            }
            None if refused => {
                anyhow!(
                    "Authentication failed for {url}, and no token was sent; repo_token_source \
                     names one, which goes only to the host of the profile's repo, over https \
                     ({said})"
                )
            }
            Some(name) if mentions(&["error: 30"]) => {
                anyhow!(
                    "{url} redirects, and the token in {name} follows no redirect; write the \
                     final address, which often ends in .git ({said})"
                )
            }
            _ => anyhow!("cannot use {url}: {said}"),
        }
    }
}

//! A forge of any kind, with one repository.

use std::ops::Deref;

use agentd_core::forge::Kind;
use serde_json::Value;

use super::checkout::Checkout;
use super::front::Front;
use super::gitea::{Gitea, GiteaApi};
use super::scripted::{Scripted, serve};
use super::site::{BOT, MAINTAINER, Site};
use super::{github, gitlab};
use crate::{Server, free_port, until};

/// It derefs to its [`Site`]. What people do there and in `clone` passes by `front`.
pub struct TestForge {
    pub kind: Kind,
    pub front: Front,
    /// The maintainer's.
    pub clone: Checkout,
    site: Box<dyn Site>,
    _server: Option<Server>,
}

impl TestForge {
    pub fn start(kind: Kind) -> Self {
        match kind {
            Kind::Gitea => Self::gitea().0,
            Kind::GitHub | Kind::GitLab => Self::scripted(kind).0,
        }
    }

    /// For a test that also needs what only Gitea has.
    pub fn gitea() -> (Self, GiteaApi) {
        let port = free_port();
        let front = Front::start(port);
        let gitea = Gitea::start(port, &front.url);
        let api = gitea.api;
        let forge = Self::new(Kind::Gitea, port, front, Box::new(gitea));

        let repository = format!("GET repos/{}", forge.path());
        until("Gitea to take note of the first push", || {
            api.call(MAINTAINER, &repository, Value::Null)["empty"] == false
        });
        (forge, api)
    }

    /// For a test that also moves the clock, or shortens the pages.
    pub fn scripted(kind: Kind) -> (Self, Scripted) {
        let site = Scripted::new(kind);
        let server = match kind {
            Kind::GitHub => serve(&site, github::answer),
            Kind::GitLab => serve(&site, gitlab::answer),
            Kind::Gitea => panic!("Gitea is real"),
        };
        let front = Front::start(server.port);
        site.world().url.clone_from(&front.url);

        let mut forge = Self::new(kind, server.port, front, Box::new(site.clone()));
        forge._server = Some(server);
        (forge, site)
    }

    fn new(kind: Kind, port: u16, front: Front, site: Box<dyn Site>) -> Self {
        let (token, path) = (site.token_of(MAINTAINER), site.path());
        let url = format!("http://{MAINTAINER}:{token}@127.0.0.1:{port}/{path}.git");
        Self { kind, front, clone: Checkout::begin(&url), site, _server: None }
    }

    /// For a profile's `repo`.
    pub fn repo_url(&self) -> String {
        format!("{}/{}.git", self.front.url, self.path())
    }

    /// For agentd.
    pub fn token(&self) -> String {
        self.token_of(BOT)
    }
}

impl Deref for TestForge {
    type Target = dyn Site;

    fn deref(&self) -> &Self::Target {
        &*self.site
    }
}

impl Drop for TestForge {
    fn drop(&mut self) {
        let mismatches = self.mismatches().join("\n");
        if std::thread::panicking() {
            eprintln!("{mismatches}");
        } else {
            assert!(mismatches.is_empty(), "{} is not like this:\n{mismatches}", self.kind);
        }
    }
}

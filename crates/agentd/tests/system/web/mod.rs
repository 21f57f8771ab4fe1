//! The TCP port.

mod access;
mod api;
mod dashboard;
mod decisions;
mod hooks;
mod outages;
mod records;
mod relay;

use agentd_testkit::{Browser, Image, Reply, Rig, free_port, http};

/// In the form of GitLab's signing tokens, which the other forges take as any text.
const HOOK_SECRET: &str = "whsec_YS1zZWNyZXQtb2YtdGhlLWhvb2s=";

struct Site {
    rig: Rig,
    /// With a slash at its end.
    url: String,
    token: String,
}

impl Site {
    /// `more` goes into the profile `dev`.
    fn with(image: Image, more: &str) -> Self {
        let mut rig = Rig::default();
        rig.profile("dev", image, more);
        Self::of(rig)
    }

    fn of(mut rig: Rig) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        rig.daemon_keys.insert("listen", address.clone().into());
        rig.env.insert("HOOK_SECRET", HOOK_SECRET.into());
        let token = rig.start().cli(&["web", "--token"]).text();
        Self { rig, url: format!("http://{address}/"), token }
    }

    /// `request` is a method and a path.
    fn send(&self, request: &str, headers: &[&str], body: &str) -> Reply {
        http(&request.replacen(" /", &format!(" {}", self.url), 1), headers, body)
    }

    fn logged_in(&self) -> Browser {
        let browser = Browser::at(&self.rig.cli(&["web"]).text());
        browser.sees("Spent today");
        browser
    }

    fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    fn call(&self, request: &str, body: &str) -> Reply {
        self.send(request, &[&self.bearer()], body)
    }
}

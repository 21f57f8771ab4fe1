//! The pushes that are due, and that nobody is making now.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Summary;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

#[derive(Default)]
pub struct Delayed {
    pushes: Mutex<HashMap<SessionId, Push>>,
    added: Notify,
}

struct Push {
    profile: ProfileName,
    repo: RepoUrl,
    /// For one that waits for a forge's API. That is no outage of the remote, which would hold runs.
    not_before: Option<Instant>,
}

impl Delayed {
    pub fn add(&self, summary: &Summary, pause: Option<Duration>) {
        let push = Push {
            profile: summary.profile.clone(),
            repo: summary.repo_url.clone(),
            not_before: pause.map(|pause| Instant::now() + pause),
        };
        self.pushes.lock().unwrap().insert(summary.session_id, push);
        self.added.notify_one();
    }

    /// Says whether the push was here. It is the caller's from then on.
    pub fn take(&self, id: SessionId) -> bool {
        self.pushes.lock().unwrap().remove(&id).is_some()
    }

    /// The same, if its pause is over and its remote `admits` it.
    pub fn take_if(&self, id: SessionId, admits: impl Fn(&ProfileName, &RepoUrl) -> bool) -> bool {
        let mut pushes = self.pushes.lock().unwrap();
        let Some(push) = pushes.get_mut(&id) else { return false };
        push.not_before.take_if(|time| *time <= Instant::now());

        push.not_before.is_none()
            && admits(&push.profile, &push.repo)
            && pushes.remove(&id).is_some()
    }

    pub fn ids(&self) -> Vec<SessionId> {
        self.pushes.lock().unwrap().keys().copied().collect()
    }

    /// Waits until a push is added, or the pause of one is over.
    pub async fn changed(&self) {
        let earliest =
            self.pushes.lock().unwrap().values().filter_map(|push| push.not_before).min();
        tokio::select! {
            () = self.added.notified() => {}
            () = sleep_until(earliest.unwrap_or_else(Instant::now)), if earliest.is_some() => {}
        }
    }
}

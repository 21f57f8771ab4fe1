//! What runs depend on.

use std::collections::HashMap;
use std::sync::Arc;

use agentd_config::{Config, Profile, Source};
use agentd_core::names::{ProfileName, VariableName};
use agentd_core::outage::Obstacle;
use agentd_core::repo::RepoUrl;
use agentd_core::text::short_digest;

pub struct Needs {
    config: Arc<Config>,
    /// Of the profiles that have been asked about.
    known: HashMap<ProfileName, Vec<Obstacle>>,
}

impl Needs {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, known: HashMap::new() }
    }

    /// Says of an obstacle whether a run needs it.
    pub fn of(&mut self, profile: &ProfileName, repo: &RepoUrl) -> impl Fn(&Obstacle) -> bool {
        if !self.known.contains_key(profile) {
            let needs = self.config.profile(profile.as_str()).map(needs_of).unwrap_or_default();
            self.known.insert(profile.clone(), needs);
        }

        let of_profile = &self.known[profile];
        move |obstacle| match obstacle {
            Obstacle::Remote(url) => url == repo,
            _ => of_profile.contains(obstacle),
        }
    }
}

fn needs_of(profile: &Profile) -> Vec<Obstacle> {
    let name = &profile.name;
    let mut needs = vec![Obstacle::Calls(name.clone()), Obstacle::DailyBudget(name.clone())];
    needs.extend(profile.network.intercepted().cloned().map(Obstacle::Model));
    needs.extend(profile.network.brokered.keys().filter_map(|name| quota_of(profile, name)));
    needs
}

/// `None` if the profile has no such credential.
pub fn quota_of(profile: &Profile, name: &VariableName) -> Option<Obstacle> {
    let credential = profile.credentials.iter().find(|credential| credential.name == *name)?;
    let source = match &credential.source {
        Source::Variable(variable) => variable.shown(),
        Source::File(path) => path.display().to_string(),
        // Its arguments may hold a secret.
        Source::Command(words) => format!("command {}", short_digest(words.join("\0").as_bytes())),
    };
    Some(Obstacle::Quota(source))
}

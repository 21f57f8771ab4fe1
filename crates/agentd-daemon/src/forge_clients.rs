//! One client for each profile's forge, shared so that all who use it keep to its rate limit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use agentd_config::Profile;
use agentd_core::forge::Location;
use agentd_core::mask::Masker;
use agentd_core::names::{ProfileName, VariableName};
use agentd_core::secret::NamedSecret;
use agentd_core::units::Timestamp;
use agentd_forge::Forge;
use anyhow::{Context, Result};

use crate::clock::now;
use crate::credentials;

#[derive(Default)]
pub struct ForgeClients(Mutex<HashMap<ProfileName, Arc<ForgeClient>>>);

pub struct ForgeClient {
    pub forge: Arc<dyn Forge>,
    /// For text on its way to or from the forge. A session has masked only what it was given.
    pub masker: Masker,
    made_from: (Location, Vec<VariableName>),
    /// Until when the forge has asked to be left alone, and its words.
    pause: Mutex<Option<(Timestamp, String)>>,
}

impl ForgeClients {
    pub fn of(&self, profile: &Profile) -> Result<Arc<ForgeClient>> {
        let settings = profile.forge.as_ref().context("the profile has no forge")?;
        let variables = Vec::from_iter(profile.secret_variables().cloned());
        let made_from = (settings.location.clone(), variables);

        let mut clients = self.0.lock().unwrap();
        if let Some(client) = clients.get(&profile.name).filter(|it| it.made_from == made_from) {
            return Ok(Arc::clone(client));
        }

        let source = &profile.repo_token.as_ref().context("the profile has no token")?.source;
        let token = credentials::from_variable(source)
            .context("cannot read the token of repo_token_source")?;
        let read = |name: &VariableName| {
            Some(NamedSecret { name: name.clone(), value: credentials::from_variable(name).ok()? })
        };
        let client = Arc::new(ForgeClient {
            forge: agentd_forge::connect(&settings.location, &token)?,
            masker: Masker::new(&Vec::from_iter(made_from.1.iter().filter_map(read))),
            made_from,
            pause: Mutex::default(),
        });
        clients.insert(profile.name.clone(), Arc::clone(&client));
        Ok(client)
    }
}

impl ForgeClient {
    /// Runs `requests`, unless a rate limit is known to hold. One that they meet is remembered.
    pub async fn politely<T>(&self, requests: impl Future<Output = Result<T>>) -> Result<T> {
        let pause = self.pause.lock().unwrap().clone();
        if let Some((until, cause)) = pause.filter(|(until, _)| now() < *until) {
            let retry_after = Some(until.since(now()));
            return Err(agentd_forge::Error::Away { cause, retry_after }.into());
        }

        requests.await.inspect_err(|error| {
            if let Some(agentd_forge::Error::Away { cause, retry_after: Some(wait) }) =
                error.downcast_ref()
            {
                *self.pause.lock().unwrap() = Some((now().plus(*wait), cause.clone()));
            }
        })
    }
}

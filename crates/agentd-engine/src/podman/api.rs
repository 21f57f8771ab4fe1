//! Starting, finding and removing containers.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::container::Resources;
use agentd_core::names::SessionId;
use anyhow::{Context, Result, bail};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use super::client::{Client, LONG_TIMEOUT};
use super::errors::{CGROUP_REMEDY, has_stopped_meanwhile, is_clash};
use super::info::Info;
use super::settings::Settings;
use super::{seccomp, spec};

const ATTEMPTS: u32 = 4;

const NAME_PREFIX: &str = "agentd-";

pub fn container_name(id: SessionId) -> String {
    format!("{NAME_PREFIX}{id}")
}

pub fn session_of(container_name: &str) -> Option<SessionId> {
    container_name.strip_prefix(NAME_PREFIX)?.parse().ok()
}

pub struct Api {
    pub settings: Arc<Settings>,
    pub client: Client,
    info: OnceCell<Info>,
    /// Podman 4.3 fails `keep-id` creates that overlap.
    creating: Mutex<()>,
}

impl Api {
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        let client = Client::new(Arc::clone(&settings));
        Self { settings, client, info: OnceCell::new(), creating: Mutex::default() }
    }

    /// Asked once: the call is slow, and its answer changes only with the machine's set-up.
    pub async fn info(&self) -> Result<&Info> {
        let ask = async || {
            let response = self.client.call(Method::GET, "/info", |request| request).await?;
            Ok(response.json().await?)
        };
        self.info.get_or_try_init(ask).await
    }

    pub fn known_info(&self) -> Option<&Info> {
        self.info.get()
    }

    /// Podman itself would drop such a limit with no more than a warning.
    pub async fn check_enforceable(&self, limits: &Resources) -> Result<()> {
        for (controller, key) in limits.controllers() {
            if self.info().await?.lacks(controller) {
                bail!(
                    "{key} cannot be enforced: Podman has no {controller} cgroup controller here; \
                     remove the limit, or {CGROUP_REMEDY}"
                );
            }
        }
        Ok(())
    }

    /// Starts a session's container, in which init then waits for its job.
    pub async fn launch(&self, mut spec: Value) -> Result<()> {
        let copy = &self.settings.seccomp_copy;
        // Without a copy, Podman applies its filter as it is, or says what is wrong with it.
        if let Ok(info) = self.info().await
            && seccomp::update_copy(info.seccomp_profile().as_ref(), copy).is_ok()
        {
            spec["seccomp_profile_path"] = json!(copy.to_str());
        }
        self.create(&spec).await?;

        let path = format!("/containers/{}/start", spec["name"].as_str().unwrap_or_default());
        self.client
            .call(Method::POST, &path, |request| request)
            .await
            .context("cannot start the container")?;
        Ok(())
    }

    pub async fn create(&self, spec: &Value) -> Result<()> {
        let mut attempt = 1;
        loop {
            let turn = self.creating.lock().await;
            let created = self
                .client
                .call(Method::POST, "/containers/create", |request| {
                    request.json(spec).timeout(LONG_TIMEOUT)
                })
                .await;
            drop(turn);
            match created {
                Ok(_) => return Ok(()),
                Err(error) if attempt < ATTEMPTS && is_clash(&error) => {
                    tokio::time::sleep(Duration::from_millis(20) * attempt).await;
                    self.remove(spec["name"].as_str().unwrap_or_default()).await?;
                    attempt += 1;
                }
                Err(error) => return Err(error.context("cannot create the container")),
            }
        }
    }

    /// Kills and removes the container, if it exists.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let path = format!("/containers/{name}?force=true&timeout=0&v=true");
        let remove = || self.client.try_call(Method::DELETE, &path, |request| request);
        let mut removed = remove().await;
        if removed.as_ref().is_err_and(has_stopped_meanwhile) {
            removed = remove().await;
        }
        removed.context("cannot remove the container")?;
        Ok(())
    }

    /// What became of the container, in plain words, or `None` while it runs.
    pub async fn fate(&self, name: &str) -> Result<Option<String>> {
        let Some(response) = self
            .client
            .try_call(Method::GET, &format!("/containers/{name}/json"), |request| request)
            .await?
        else {
            return Ok(Some("the container was removed from outside agentd".into()));
        };
        let state = &response.json::<Value>().await?["State"];
        Ok(match (&state["Running"], &state["OOMKilled"]) {
            (Value::Bool(true), _) => None,
            (_, Value::Bool(true)) => Some("the container ran out of memory".into()),
            _ => Some(format!("the container stopped with status {}", state["ExitCode"])),
        })
    }

    /// The size of what the container has written outside its mounts.
    pub async fn bytes_written(&self, name: &str) -> Result<u64> {
        let path = format!("/containers/{name}/json?size=true");
        let container: Value =
            self.client.call(Method::GET, &path, |request| request).await?.json().await?;
        container["SizeRw"].as_u64().context("Podman did not tell the container's size")
    }

    /// Their names.
    pub async fn own_containers(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Listed {
            #[serde(rename = "Names")]
            names: Vec<String>,
        }
        let filters =
            json!({ "label": [format!("{}={}", spec::OWNER_LABEL, self.settings.owner)] });
        let query = [("all", "true".to_owned()), ("filters", filters.to_string())];
        let listed =
            self.client.call(Method::GET, "/containers/json", |request| request.query(&query));
        let listed: Vec<Listed> = listed.await?.json().await?;
        Ok(listed.into_iter().filter_map(|container| container.names.into_iter().next()).collect())
    }
}

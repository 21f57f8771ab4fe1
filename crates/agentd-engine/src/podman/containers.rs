//! Starting, finding and removing containers.

use std::path::Path;
use std::time::Duration;

use agentd_core::container::Plan;
use anyhow::{Context, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::podman::client::LONG_TIMEOUT;
use crate::podman::{Podman, spec};

const ATTEMPTS: u32 = 4;

impl Podman {
    /// Starts the container, in which init then waits for its job.
    pub async fn launch(&self, plan: &Plan) -> Result<()> {
        let mut spec = spec::session(plan, &self.settings)?;
        spec["seccomp_profile_path"] = json!(self.seccomp_profile().await.and_then(Path::to_str));
        self.create(&spec).await?;
        let path = format!("/containers/{}/start", plan.name);
        self.call(Method::POST, &path, |request| request)
            .await
            .context("cannot start the container")?;
        Ok(())
    }

    pub(super) async fn create(&self, spec: &Value) -> Result<()> {
        let mut attempt = 1;
        loop {
            let turn = self.creating.lock().await;
            let created = self
                .call(Method::POST, "/containers/create", |request| {
                    request.json(spec).timeout(LONG_TIMEOUT)
                })
                .await;
            drop(turn);
            match created {
                Ok(_) => return Ok(()),
                Err(error) if attempt < ATTEMPTS && may_pass(&error) => {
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
        self.try_call(Method::DELETE, &path, |request| request)
            .await
            .context("cannot remove the container")?;
        Ok(())
    }

    /// What became of the container, in plain words, or `None` while it runs.
    pub async fn fate(&self, name: &str) -> Result<Option<String>> {
        let Some(response) = self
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
            self.call(Method::GET, &path, |request| request).await?.json().await?;
        container["SizeRw"].as_u64().context("Podman did not tell the container's size")
    }

    /// Removes this daemon's containers, but for those whose names are wanted.
    pub async fn remove_leftovers(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        #[derive(Deserialize)]
        struct Listed {
            #[serde(rename = "Names")]
            names: Vec<String>,
        }
        let _no_probe = self.probing.write().await;
        let filters =
            json!({ "label": [format!("{}={}", spec::OWNER_LABEL, self.settings.owner)] });
        let query = [("all", "true".to_owned()), ("filters", filters.to_string())];
        let listed = self.call(Method::GET, "/containers/json", |request| request.query(&query));
        let listed: Vec<Listed> = listed.await?.json().await?;
        for name in listed.iter().flat_map(|container| container.names.first()) {
            if !is_wanted(name) {
                self.remove(name).await?;
            }
        }
        Ok(())
    }
}

/// Another daemon's create can overlap ours, and a killed daemon's can leave the name taken.
fn may_pass(error: &anyhow::Error) -> bool {
    let message = format!("{error:#}");
    ["keep-id requires", "already in use"].iter().any(|sign| message.contains(sign))
}

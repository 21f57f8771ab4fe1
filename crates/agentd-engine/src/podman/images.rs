//! Gets an image ready: present, its user known, and its layers mapped for that user.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use agentd_core::accounts;
use agentd_core::container::{Image, Plan, Resources, User};
use agentd_core::names::{ImageName, ProfileName};
use agentd_core::text::short_digest;
use anyhow::{Context, Result, bail};
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::Value;

use crate::podman::client::LONG_TIMEOUT;
use crate::podman::{Podman, spec};

/// The start of the names of containers that exist only while an image is prepared.
const PROBE_PREFIX: &str = "agentd-probe-";

/// What has been learnt of the image that a name stood for last.
#[derive(Default)]
pub struct Warmth {
    id: String,
    digest: String,
    env: BTreeMap<String, String>,
    passwd: String,
    mapped: HashSet<(u32, u32)>,
}

impl Warmth {
    fn image(&self, user: &ProfileName) -> Image {
        Image {
            id: self.id.clone(),
            digest: self.digest.clone(),
            env: self.env.clone(),
            user: accounts::user(&self.passwd, user),
        }
    }

    fn is_ready_for(&self, user: &User) -> bool {
        self.mapped.contains(&(user.uid, user.gid))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Inspection {
    id: String,
    digest: String,
    #[serde(default)]
    config: Value,
}

impl Podman {
    /// `progress` hears of each step that can take long.
    pub async fn prepare_image(
        &self,
        name: &ImageName,
        user: &ProfileName,
        progress: impl Fn(String),
    ) -> Result<Image> {
        // A launch needs the second answer too, which is slow the first time.
        let (found, _) = tokio::join!(self.inspect_image(name), self.info());
        let warmth = Arc::clone(self.images.lock().unwrap().entry(name.clone()).or_default());
        let mut warmth = match warmth.try_lock() {
            Ok(warmth) => warmth,
            Err(_) => {
                progress(format!("waiting for the image {name} to be prepared"));
                warmth.lock().await
            }
        };
        let found = match found? {
            Some(found) => found,
            None => {
                progress(format!("pulling {name}"));
                self.pull(name).await.with_context(|| {
                    format!(
                        "the image {name} is not here, and cannot be pulled; build it, or correct \
                         base_image"
                    )
                })?
            }
        };
        let probe = format!(
            "{PROBE_PREFIX}{}",
            short_digest(format!("{} {name}", self.settings.owner).as_bytes())
        );
        if (&warmth.id, &warmth.digest) != (&found.id, &found.digest) {
            let passwd = self.read_passwd(&probe, &found.id).await?;
            let Inspection { id, digest, config } = found;
            *warmth =
                Warmth { id, digest, env: variables(&config), passwd, mapped: HashSet::new() };
        }
        let image = warmth.image(user);
        if !warmth.is_ready_for(&image.user) {
            progress(format!("preparing the image {name}; its first use can take some seconds"));
            let plan = Plan {
                name: probe,
                image: image.clone(),
                mounts: Vec::new(),
                resources: Resources::default(),
                has_own_network: false,
            };
            let _probing = self.probing.read().await;
            self.create(&spec::session(&plan, &self.settings)?).await?;
            self.remove(&plan.name).await?;
            warmth.mapped.insert((image.user.uid, image.user.gid));
        }
        Ok(image)
    }

    /// What [`Self::prepare_image`] gave last. The name may stand for another image by now.
    pub fn remembered_image(&self, name: &ImageName, user: &ProfileName) -> Option<Image> {
        let images = self.images.lock().unwrap();
        let warmth = images.get(name)?.try_lock().ok()?;
        Some(warmth.image(user)).filter(|image| warmth.is_ready_for(&image.user))
    }

    pub async fn has_image(&self, name: &ImageName) -> Result<bool> {
        Ok(self.inspect_image(name).await?.is_some())
    }

    /// Builds an image from a tar archive with a `Containerfile` at its top.
    pub async fn build_image(&self, name: &ImageName, context: Vec<u8>) -> Result<()> {
        let query = [("t", name.as_str()), ("dockerfile", "Containerfile"), ("rm", "true")];
        let build = |request: reqwest::RequestBuilder| {
            request
                .query(&query)
                .header("content-type", "application/x-tar")
                .body(context.clone())
                .timeout(LONG_TIMEOUT)
        };
        finish(self.call(Method::POST, "/build", build).await?).await
    }

    pub async fn remove_image(&self, name: &ImageName) -> Result<()> {
        self.try_call(Method::DELETE, &format!("/images/{name}"), |request| request).await?;
        Ok(())
    }

    async fn inspect_image(&self, name: &ImageName) -> Result<Option<Inspection>> {
        match self.try_call(Method::GET, &format!("/images/{name}/json"), |request| request).await?
        {
            Some(response) => Ok(Some(response.json().await?)),
            None => Ok(None),
        }
    }

    async fn pull(&self, name: &ImageName) -> Result<Inspection> {
        // No registry has these, and Podman would spend seconds on asking this machine's port 443.
        if name.as_str().starts_with("localhost/") {
            bail!(
                "a name under localhost/ is one that was built on this machine, by the daemon's \
                 user"
            );
        }
        let query = [("reference", name.as_str()), ("policy", "missing"), ("quiet", "true")];
        finish(
            self.call(Method::POST, "/images/pull", |request| {
                request.query(&query).timeout(LONG_TIMEOUT)
            })
            .await?,
        )
        .await?;
        self.inspect_image(name).await?.context("Podman lost it after the pull")
    }

    async fn read_passwd(&self, probe: &str, image: &str) -> Result<String> {
        let _probing = self.probing.read().await;
        self.create(&spec::inert(probe, image, &self.settings)).await?;
        let read = async {
            let path = format!("/containers/{probe}/archive?path=/etc/passwd");
            let mut passwd = Vec::new();
            if let Some(response) = self.try_call(Method::GET, &path, |request| request).await? {
                let bytes = response.bytes().await?;
                if let Some(entry) = tar::Archive::new(&bytes[..]).entries()?.next() {
                    entry?.read_to_end(&mut passwd)?;
                }
            }
            anyhow::Ok(String::from_utf8_lossy(&passwd).into_owned())
        };
        let passwd = read.await.context("cannot read the image's /etc/passwd");
        self.remove(probe).await?;
        passwd
    }
}

/// A pull or a build answers 200 at once, and reports a failure somewhere in its stream.
async fn finish(response: Response) -> Result<()> {
    let body = response.bytes().await?;
    for report in serde_json::Deserializer::from_slice(&body).into_iter::<Value>() {
        if let Some(error) = report?["error"].as_str().filter(|error| !error.is_empty()) {
            bail!("Podman: {}", crate::podman::diagnosis::with_remedy(error.trim()));
        }
    }
    Ok(())
}

fn variables(config: &Value) -> BTreeMap<String, String> {
    let lines = config["Env"].as_array().into_iter().flatten().filter_map(Value::as_str);
    lines
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

//! Gets an image ready: present, its user known, and its layers mapped for that user.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use agentd_core::accounts;
use agentd_core::container::{Image, Resources, User};
use agentd_core::names::{ImageName, ProfileName};
use agentd_core::text::short_digest;
use anyhow::{Context, Result, bail};
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, RwLock, RwLockWriteGuard};
use tokio::task::JoinHandle;

use super::api::Api;
use super::client::LONG_TIMEOUT;
use super::errors::with_remedy;
use super::spec;
use crate::engine::Progress;
use crate::plan::Plan;

/// The start of the names of containers that exist only while an image is prepared.
const PROBE_PREFIX: &str = "agentd-probe-";

/// What has been learnt of the image that a name stood for last.
#[derive(Default)]
struct KnownImage {
    id: String,
    digest: String,
    env: BTreeMap<String, String>,
    passwd: String,
    mapped: HashSet<(u32, u32)>,
}

impl KnownImage {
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
pub struct Inspection {
    id: String,
    digest: String,
    #[serde(default)]
    config: Value,
}

pub struct Images {
    api: Arc<Api>,
    known: std::sync::Mutex<HashMap<ImageName, Arc<Mutex<KnownImage>>>>,
    /// Shared while a probe container exists, so that none is swept away or left behind.
    probing: RwLock<()>,
}

impl Images {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, known: Default::default(), probing: RwLock::default() }
    }

    /// No probe container exists while the guard does.
    pub async fn hold_probes(&self) -> RwLockWriteGuard<'_, ()> {
        self.probing.write().await
    }

    /// A task of its own, so that a caller who gives up leaves no probe container behind.
    pub fn prepare(
        self: &Arc<Self>,
        name: &ImageName,
        user: &ProfileName,
        progress: Progress,
    ) -> JoinHandle<Result<Image>> {
        let (images, name, user) = (Arc::clone(self), name.clone(), user.clone());
        tokio::spawn(async move { images.get_ready(&name, &user, progress).await })
    }

    async fn get_ready(
        &self,
        name: &ImageName,
        user: &ProfileName,
        progress: Progress,
    ) -> Result<Image> {
        // A launch needs the second answer too, which is slow the first time.
        let (found, _) = tokio::join!(self.inspect(name), self.api.info());
        let known = Arc::clone(self.known.lock().unwrap().entry(name.clone()).or_default());
        let mut known = match known.try_lock() {
            Ok(known) => known,
            Err(_) => {
                progress(format!("waiting for the image {name} to be prepared"));
                known.lock().await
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
            short_digest(format!("{} {name}", self.api.settings.owner).as_bytes())
        );
        if (&known.id, &known.digest) != (&found.id, &found.digest) {
            let passwd = self.read_passwd(&probe, &found.id).await?;
            let Inspection { id, digest, config } = found;
            *known =
                KnownImage { id, digest, env: variables(&config), passwd, mapped: HashSet::new() };
        }
        let image = known.image(user);
        if !known.is_ready_for(&image.user) {
            progress(format!("preparing the image {name}; its first use can take some seconds"));
            let plan = Plan {
                image_name: name.clone(),
                image: image.clone(),
                mounts: Vec::new(),
                resources: Resources::default(),
                has_own_network: false,
            };
            let _probing = self.probing.read().await;
            self.api.create(&spec::session(&probe, &plan, &[], &self.api.settings)?).await?;
            self.api.remove(&probe).await?;
            known.mapped.insert((image.user.uid, image.user.gid));
        }
        Ok(image)
    }

    /// What [`Self::prepare`] gave last. The name may stand for another image by now.
    pub fn remembered(&self, name: &ImageName, user: &ProfileName) -> Option<Image> {
        let images = self.known.lock().unwrap();
        let known = images.get(name)?.try_lock().ok()?;
        Some(known.image(user)).filter(|image| known.is_ready_for(&image.user))
    }

    /// Builds an image from a tar archive with a `Containerfile` at its top.
    pub async fn build(&self, name: &ImageName, context: Vec<u8>) -> Result<()> {
        let query = [("t", name.as_str()), ("dockerfile", "Containerfile"), ("rm", "true")];
        let build = |request: reqwest::RequestBuilder| {
            request
                .query(&query)
                .header("content-type", "application/x-tar")
                .body(context.clone())
                .timeout(LONG_TIMEOUT)
        };
        finish(self.api.client.call(Method::POST, "/build", build).await?).await
    }

    pub async fn remove(&self, name: &ImageName) -> Result<()> {
        self.api
            .client
            .try_call(Method::DELETE, &format!("/images/{name}"), |request| request)
            .await?;
        Ok(())
    }

    pub async fn inspect(&self, name: &ImageName) -> Result<Option<Inspection>> {
        match self
            .api
            .client
            .try_call(Method::GET, &format!("/images/{name}/json"), |request| request)
            .await?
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
            self.api
                .client
                .call(Method::POST, "/images/pull", |request| {
                    request.query(&query).timeout(LONG_TIMEOUT)
                })
                .await?,
        )
        .await?;
        self.inspect(name).await?.context("Podman lost it after the pull")
    }

    async fn read_passwd(&self, probe: &str, image: &str) -> Result<String> {
        let _probing = self.probing.read().await;
        self.api.create(&spec::inert(probe, image, &self.api.settings)).await?;
        let read = async {
            let path = format!("/containers/{probe}/archive?path=/etc/passwd");
            let mut passwd = Vec::new();
            if let Some(response) =
                self.api.client.try_call(Method::GET, &path, |request| request).await?
            {
                let bytes = response.bytes().await?;
                if let Some(entry) = tar::Archive::new(&bytes[..]).entries()?.next() {
                    entry?.read_to_end(&mut passwd)?;
                }
            }
            anyhow::Ok(String::from_utf8_lossy_owned(passwd))
        };
        let passwd = read.await.context("cannot read the image's /etc/passwd");
        self.api.remove(probe).await?;
        passwd
    }
}

/// A pull or a build answers 200 at once, and reports a failure somewhere in its stream.
async fn finish(response: Response) -> Result<()> {
    let body = response.bytes().await?;
    for report in serde_json::Deserializer::from_slice(&body).into_iter::<Value>() {
        if let Some(error) = report?["error"].as_str().filter(|error| !error.is_empty()) {
            bail!("Podman: {}", with_remedy(error.trim()));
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

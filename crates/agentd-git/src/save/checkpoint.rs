//! The work as it was before a step, stored so that it outlasts the daemon.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use agentd_core::report::Step;
use agentd_host::{blocking, file};
use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::commits::Tips;
use super::context::SaveContext;
use super::omissions::Omissions;
use crate::layout::Layout;

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub before: Step,
    pub tips: Tips,
    pub omissions: Omissions,
}

impl Checkpoint {
    pub fn load(layout: &Layout, before: Step) -> Result<Option<Self>> {
        read_json(&path(layout, before, "json"))
    }

    /// `context` has the commits.
    pub async fn store(self, context: &SaveContext) -> Result<()> {
        let Tips { head, others, .. } = &self.tips;
        if head.is_some() || !others.is_empty() {
            let mut pack = File::create(path(&context.layout, self.before, "pack"))?;
            let commits = head.iter().chain(others).map(|tip| tip.commit.as_str());
            context.pack(commits).stream(|bytes| Ok(pack.write_all(bytes)?)).await?;
            blocking(move || pack.sync_all()).await?;
        }
        write_json(path(&context.layout, self.before, "json"), &self).await
    }
}

/// Gives `context` the commits of a checkpoint.
pub async fn load_objects(context: &SaveContext, before: Step) -> Result<()> {
    let pack = tokio::fs::File::open(path(&context.layout, before, "pack")).await;
    match file::optional(pack)? {
        Some(pack) => context.git(&["index-pack", "--stdin"]).input_from(pack).run().await,
        None => Ok(()),
    }
}

fn path(layout: &Layout, before: Step, extension: &str) -> PathBuf {
    layout.boundaries().join(format!("before-{before}.{extension}"))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = file::optional(fs::read(path))?;
    Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?)
}

pub async fn write_json(path: PathBuf, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value)?;
    Ok(blocking(move || file::replace_durably(&path, 0o600, &json)).await?)
}

//! The names in the cache.

use std::path::{Path, PathBuf};

use agentd_core::names::ProfileName;
use agentd_core::repo::RepoUrl;
use agentd_core::text::short_digest;
use uuid::Uuid;

use crate::mirror::Mirror;

pub const MIRROR: &str = "mirror";

pub fn folder_name(profile: &ProfileName, url: &RepoUrl) -> PathBuf {
    format!("{profile}-{}", short_digest(url.as_str().as_bytes())).into()
}

pub fn mirror_in(folder: &Path) -> Mirror {
    Mirror::at(folder.join(MIRROR))
}

/// A free path. A trim removes whatever is left there.
pub fn new_draft_in(folder: &Path) -> PathBuf {
    folder.join(format!("draft-{}", Uuid::new_v4()))
}

//! The folder that holds all records.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::units::show_size;
use agentd_host::file;
use anyhow::{Context, Result, ensure};

use crate::record::Record;

/// With less than this free, not even a short session could be sealed.
const LEAST_FREE_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub struct AuditRoot(PathBuf);

impl AuditRoot {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<()> {
        let created =
            file::create_private_folder(&self.0).and_then(|()| file::set_mode(&self.0, 0o700));
        created.with_context(|| {
            format!("cannot make {} a private folder; check audit_root", self.0.display())
        })
    }

    pub fn record(&self, profile: &ProfileName, id: SessionId) -> Record {
        Record::at(self.0.join(profile.as_str()).join(id.to_string()))
    }

    pub fn check_space(&self) -> Result<()> {
        let free = file::free_bytes(&self.0)
            .with_context(|| format!("cannot use the audit root {}", self.0.display()))?;
        ensure!(
            free >= LEAST_FREE_BYTES,
            "the disk of the audit root {} is full ({} free); free some space, for instance with \
             agentd audit prune",
            self.0.display(),
            show_size(free)
        );
        Ok(())
    }

    /// Every folder that is named like a record, whoever wrote it.
    pub fn folders(&self) -> io::Result<Vec<(ProfileName, SessionId)>> {
        let mut folders = Vec::new();
        for profile in subfolders::<ProfileName>(&self.0)? {
            let ids = subfolders(&self.0.join(profile.as_str())).unwrap_or_default();
            folders.extend(ids.into_iter().map(|id| (profile.clone(), id)));
        }
        Ok(folders)
    }
}

/// Those whose name is a `Name`.
fn subfolders<Name: FromStr>(folder: &Path) -> io::Result<Vec<Name>> {
    let names = fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(names.collect())
}

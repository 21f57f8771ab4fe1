//! Changes the image's files, and none of the operator's.

use std::fs;
use std::io;
use std::os::unix::fs::lchown;
use std::path::Path;

use agentd_host::file::{optional, set_mode};
use anyhow::{Context, Result};

use super::mounts::is_in_a_mount;

pub fn remove(path: &str) {
    if !is_in_a_mount(path) {
        let _ = fs::remove_file(path);
    }
}

/// `mode` is for a file that is new.
pub fn edit(path: &str, mode: u32, change: impl FnOnce(&str) -> String) -> Result<()> {
    if is_in_a_mount(path) {
        return Ok(());
    }

    match rewrite(Path::new(path), mode, change) {
        // The operator has mounted their own.
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
        result => result.with_context(|| format!("cannot write {path}")),
    }
}

fn rewrite(path: &Path, mode: u32, change: impl FnOnce(&str) -> String) -> io::Result<()> {
    let old = optional(fs::read(path))?;
    let new = change(&String::from_utf8_lossy(old.as_deref().unwrap_or_default()));

    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(path, new)?;

    if old.is_none() {
        set_mode(path, mode)?;
        lchown(path, Some(0), Some(0))?;
    }
    Ok(())
}

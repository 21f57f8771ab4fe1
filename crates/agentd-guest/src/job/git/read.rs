//! Reads files that the session controls.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use agentd_core::repo::session_git::MAX_RULES_BYTES;
use anyhow::{Result, ensure};

/// What git would get from the file: nothing, if it is missing, closed or not a regular one.
pub fn read_as_git(path: &Path) -> Result<Vec<u8>> {
    let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
        return Ok(Vec::new());
    };
    ensure!(metadata.len() <= MAX_RULES_BYTES, "{} is too large", path.display());

    let file = match File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(Vec::new()),
        opened => opened?,
    };
    // Files under /proc have no length, so a link to one of init's own gives nothing.
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

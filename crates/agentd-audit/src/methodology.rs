//! One digest for a folder.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use agentd_host::tree::{self, Entry};

use crate::sums;

/// The SHA-256 of a sorted `sha256sum` listing of the files, followed by one of the links. A
/// `.git` at the top is left out, so that a fetch does not change the digest.
pub fn methodology_digest(folder: &Path) -> io::Result<String> {
    // Paths are sorted by their bytes, not by their components.
    let mut files = BTreeMap::new();
    let mut links = BTreeMap::new();
    tree::walk(folder, |Entry { path, metadata }| {
        if path == Path::new(".git") {
            return Ok(false);
        }
        if metadata.is_file() {
            let line = sums::file_line(folder, &path)?;
            files.insert(path.into_os_string(), line);
        } else if metadata.is_symlink() {
            let line = sums::link_line(folder, &path)?;
            links.insert(path.into_os_string(), line);
        }
        Ok(true)
    })?;

    let listing: Vec<u8> = files.into_values().chain(links.into_values()).flatten().collect();
    Ok(format!("sha256:{}", sums::digest(&listing)))
}

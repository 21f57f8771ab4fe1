//! One digest for a folder.

use std::io;
use std::path::Path;

use agentd_host::tree::{self, Entry};

use crate::sums;

/// The SHA-256 of a sorted `sha256sum` listing of the files, followed by one of the links. A
/// `.git` at the top is left out, so that a fetch does not change the digest.
pub fn methodology_digest(folder: &Path) -> io::Result<String> {
    let mut lines = Vec::new();
    tree::walk(folder, |Entry { path, metadata }| {
        if path == Path::new(".git") {
            return Ok(false);
        }
        let line = match metadata.file_type() {
            kind if kind.is_file() => {
                sums::sum_line(&sums::file_digest(&folder.join(&path))?, &path)
            }
            kind if kind.is_symlink() => sums::link_line(folder, &path)?,
            _ => return Ok(true),
        };
        lines.push((metadata.is_symlink(), path.into_os_string(), line));
        Ok(true)
    })?;
    lines.sort();
    Ok(format!(
        "sha256:{}",
        sums::digest(&lines.into_iter().flat_map(|(.., line)| line).collect::<Vec<u8>>())
    ))
}

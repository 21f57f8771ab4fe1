//! Copies the work that only a kept checkout has into a new session's clone.
//!
//! No git runs in the kept one, and none may run in the new one afterwards: it may get the kept
//! one's config and hooks.

use std::io;
use std::path::{Path, PathBuf};

use agentd_core::summary::KeptCheckout;
use agentd_host::confined::Confined;
use agentd_host::tree::Entry;
use agentd_host::{file, overlay};

use crate::layout::{Layout, RUNA_LINK};

/// Whether the checkout still has what it was kept for.
pub fn is_restorable(kept: &KeptCheckout) -> io::Result<bool> {
    let found = Confined::open(kept.path.as_ref()).and_then(|clone| {
        kept.parts.iter().try_for_each(|part| clone.metadata(part.as_ref()).map(drop))
    });
    Ok(file::optional(found)?.is_some())
}

/// Files that are the same in both keep their stamps, and so stay no work.
pub fn restore(layout: &Layout, kept: &KeptCheckout) -> io::Result<()> {
    let (source, target) = (Path::new(&kept.path), layout.repo());
    let has_repository = folder_in(kept, ".git").is_some();

    let parts = || kept.parts.iter().map(Path::new);
    let is_wanted = |path: &Path| {
        let stays_ours =
            path.starts_with(RUNA_LINK) || (path.starts_with(".git") && !has_repository);
        !stays_ours && (kept.parts.is_empty() || parts().any(|part| path.starts_with(part)))
    };
    let leads_to_a_part = |Entry { path, metadata }: &Entry| {
        metadata.is_dir() && parts().any(|part| part != path && part.starts_with(path))
    };
    overlay::copy_over(source, &target, |entry| is_wanted(&entry.path) || leads_to_a_part(entry))?;
    overlay::remove_extras(source, &target, is_wanted)
}

/// A folder in place of the link `.runa`. What it holds was meant for the record.
pub fn misplaced_runa(kept: &KeptCheckout) -> Option<PathBuf> {
    folder_in(kept, RUNA_LINK)
}

fn folder_in(kept: &KeptCheckout, name: &str) -> Option<PathBuf> {
    let path = Path::new(&kept.path).join(name);
    path.symlink_metadata().ok()?.is_dir().then_some(path)
}

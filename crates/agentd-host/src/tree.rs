//! Folder trees of any depth and any modes. Links are never followed.
//!
//! Working by path is safe here because nothing else writes to these trees: a session's are
//! touched only before its first process and after its last. In between there is
//! [`crate::confined`].

use std::fs::{self, DirEntry, Metadata, ReadDir};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::file::{optional, set_mode};

/// Well under `PATH_MAX`, with room for one more name.
const LONG_PATH_BYTES: usize = 3500;

/// How much a walk looks at in one go. These bound its descriptors and its memory.
const OPEN_FOLDERS: usize = 16;
const BATCH_ENTRIES: usize = 2048;

/// With fewer entries, handing them to other threads takes longer than looking at them.
const MIN_ENTRIES_FOR_A_THREAD: usize = 128;

pub struct Entry {
    /// From the tree's root.
    pub path: PathBuf,
    pub metadata: Metadata,
}

/// Visits everything under `root`, parents first. `visit` says whether to enter a folder.
pub fn walk(root: &Path, visit: impl FnMut(Entry) -> io::Result<bool>) -> io::Result<()> {
    let list = |folder: &Path| fs::read_dir(root.join(folder)).map(Some);
    walk_by(list, 1, |batch| batch.iter().map(look_at).collect(), visit)
}

/// Like [`walk`]. Not for init, which must have no thread that keeps its capabilities.
pub fn walk_on_all_cores(
    root: &Path,
    visit: impl FnMut(Entry) -> io::Result<bool>,
) -> io::Result<()> {
    walk_listings(|folder| fs::read_dir(root.join(folder)).map(Some), visit)
}

/// `list` opens a folder by its path from the root, unless that is gone.
pub(crate) fn walk_listings(
    list: impl Fn(&Path) -> io::Result<Option<ReadDir>>,
    visit: impl FnMut(Entry) -> io::Result<bool>,
) -> io::Result<()> {
    // In the common pool, each batch would wait for another session's large files to be hashed.
    static POOL: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().build().ok());

    let look_at_all = |batch: &[Listed]| {
        if batch.len() > 2 * MIN_ENTRIES_FOR_A_THREAD
            && let Some(pool) = POOL.as_ref()
        {
            let shared = batch.par_iter().with_min_len(MIN_ENTRIES_FOR_A_THREAD);
            return pool.install(|| shared.map(look_at).collect());
        }
        batch.iter().map(look_at).collect()
    };
    walk_by(list, OPEN_FOLDERS, look_at_all, visit)
}

/// An entry of a folder, with the folder's path from the root.
type Listed = (Arc<PathBuf>, DirEntry);

fn look_at((folder, entry): &Listed) -> io::Result<Option<Entry>> {
    let metadata = optional(entry.metadata())?;
    Ok(metadata.map(|metadata| Entry { path: folder.join(entry.file_name()), metadata }))
}

fn walk_by(
    list: impl Fn(&Path) -> io::Result<Option<ReadDir>>,
    open_folders: usize,
    look_at_all: impl Fn(&[Listed]) -> Vec<io::Result<Option<Entry>>>,
    mut visit: impl FnMut(Entry) -> io::Result<bool>,
) -> io::Result<()> {
    let mut folders = vec![PathBuf::new()];
    while !folders.is_empty() {
        let mut listings = Vec::new();
        let first_to_open = folders.len().saturating_sub(open_folders);
        for folder in folders.drain(first_to_open..).map(Arc::new) {
            let Some(listing) = list(&folder)? else { continue };
            listings.push(listing.map(move |entry| Ok((Arc::clone(&folder), entry?))));
        }

        let mut listed = listings.into_iter().flatten();
        loop {
            let batch: Vec<Listed> =
                listed.by_ref().take(BATCH_ENTRIES).collect::<io::Result<_>>()?;
            if batch.is_empty() {
                break;
            }

            for entry in look_at_all(&batch) {
                let Some(entry) = entry? else { continue };
                let inner = entry.metadata.is_dir().then(|| entry.path.clone());
                if visit(entry)? {
                    folders.extend(inner);
                }
            }
        }
    }
    Ok(())
}

/// Everything under `root`, sorted by path.
pub fn list(root: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    walk_on_all_cores(root, |entry| {
        entries.push(entry);
        Ok(true)
    })?;
    entries.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(entries)
}

pub fn size(root: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    walk(root, |entry| {
        bytes += entry.metadata.blocks() * 512;
        Ok(true)
    })?;
    Ok(bytes)
}

/// Gives the owner back the access that a `chmod 000` took.
pub fn make_accessible(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
    if metadata.is_symlink() || metadata.mode() & needed == needed {
        return Ok(());
    }
    set_mode(path, metadata.mode() & 0o777 | needed)
}

/// Removes a file or a tree, if it exists.
pub fn remove(root: &Path) -> io::Result<()> {
    match optional(fs::symlink_metadata(root))? {
        None => return Ok(()),
        Some(metadata) if !metadata.is_dir() => return fs::remove_file(root),
        Some(metadata) => make_accessible(root, &metadata)?,
    }

    enum Step {
        Empty(PathBuf),
        Remove(PathBuf),
    }

    let mut steps = vec![Step::Empty(root.to_owned())];
    while let Some(step) = steps.pop() {
        let folder = match step {
            Step::Empty(folder) => folder,
            Step::Remove(folder) => {
                fs::remove_dir(&folder)?;
                continue;
            }
        };
        steps.push(Step::Remove(folder.clone()));

        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(&path)?;
                continue;
            }

            let metadata = entry.metadata()?;
            make_accessible(&path, &metadata)?;
            if path.as_os_str().len() > LONG_PATH_BYTES && folder != root {
                // What lies deeper has no path that Linux accepts, until it is moved up.
                let shallow = root.join(format!("{}-{}", metadata.ino(), metadata.ctime_nsec()));
                fs::rename(&path, &shallow)?;
                path = shallow;
            }
            steps.push(Step::Empty(path));
        }
    }
    Ok(())
}

/// Copies what is in `source` into the folder `target`, writable for its owner.
pub fn copy_into(source: &Path, target: &Path) -> io::Result<()> {
    walk(source, |Entry { path, metadata }| {
        let from = source.join(&path);
        let to = target.join(&path);

        if metadata.is_dir() {
            fs::create_dir(to)?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(from)?, to)?;
        } else if metadata.is_file() {
            fs::copy(from, &to)?;
            set_mode(&to, metadata.mode() & 0o755 | 0o644)?;
        }
        Ok(true)
    })
}

/// Replaces each file that has other names too, through hard links, with a copy of its own.
pub fn break_hard_links(root: &Path) -> io::Result<()> {
    for Entry { path, metadata } in list(root)? {
        if metadata.is_file() && metadata.nlink() > 1 {
            let path = root.join(path);
            let copy = path.with_file_name(format!("copy-of-{}", metadata.ino()));
            fs::copy(&path, &copy)?;
            fs::rename(copy, path)?;
        }
    }
    Ok(())
}

pub fn chown(root: &Path, uid: u32, gid: u32) -> io::Result<()> {
    lchown(root, Some(uid), Some(gid))?;
    walk(root, |Entry { path, metadata }| {
        if (metadata.uid(), metadata.gid()) != (uid, gid) {
            lchown(root.join(path), Some(uid), Some(gid))?;
        }
        Ok(true)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removal_copes_with_depth_and_modes_and_leaves_link_targets() {
        let scratch = tempfile::tempdir().unwrap();
        let [tree, wrapper, outside] =
            ["tree", "wrapper", "outside"].map(|name| scratch.path().join(name));
        fs::create_dir_all(outside.join("kept")).unwrap();
        fs::create_dir_all(tree.join("closed/inner")).unwrap();
        symlink(&outside, tree.join("link")).unwrap();
        set_mode(&tree.join("closed"), 0).unwrap();
        for _ in 0..900 {
            fs::create_dir(&wrapper).unwrap();
            fs::rename(&tree, wrapper.join("a-folder-name")).unwrap();
            fs::rename(&wrapper, &tree).unwrap();
        }
        remove(&tree).unwrap();
        assert!(!tree.exists());
        assert!(outside.join("kept").exists());
    }
}

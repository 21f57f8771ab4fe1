//! Tells files that were only touched from files that were changed, without storing either.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentd_core::repo::lfs::Pointer;
use agentd_host::{blocking, file};
use anyhow::Result;

use super::work_tree::WorkTree;
use crate::index::{Index, terminated};
use crate::layout::create_parent;

/// Those of `paths` that still have the content and the mode that `start` lists.
pub async fn merely_touched(
    work_tree: &WorkTree,
    start: &Index,
    paths: Vec<PathBuf>,
) -> Result<HashSet<PathBuf>> {
    let mut paths = work_tree.show_git(paths).await?;
    let mut same = same_in(&work_tree.root(), work_tree, start, &paths).await?;
    paths.retain(|path| !same.contains(path));
    if paths.is_empty() {
        return Ok(same);
    }

    // For an LFS file, `start` lists the pointer.
    let pointers = work_tree.context.new_file();
    let root = work_tree.root();
    let folder = pointers.clone();
    let paths = blocking(move || write_pointers(&root, paths, &folder)).await?;
    same.extend(same_in(&pointers, work_tree, start, &paths).await?);
    Ok(same)
}

async fn same_in(
    root: &Path,
    work_tree: &WorkTree,
    start: &Index,
    paths: &[PathBuf],
) -> Result<HashSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(HashSet::new());
    }

    let index = work_tree.context.new_file();
    let git = |words| work_tree.context.git(words).env("GIT_INDEX_FILE", &index);
    let hash = git(&["update-index", "-z", "--add", "--info-only", "--stdin"])
        .in_tree(root)
        .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "");
    let list: Vec<u8> = paths.iter().flat_map(|path| terminated(path)).collect();
    hash.input(list).run().await?;

    let now = Index::read(git(&[])).await?;
    Ok(now.same_as(start).map(Path::to_owned).collect())
}

/// Gives each regular file among `paths` a pointer of the same name in `folder`, and lists those.
fn write_pointers(root: &Path, paths: Vec<PathBuf>, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    for path in paths {
        let metadata = root.join(&path).symlink_metadata()?;
        if !metadata.is_file() {
            continue;
        }

        let mut pointer = Pointer::default();
        io::copy(&mut file::open_regular(&root.join(&path))?, &mut pointer)?;

        let target = folder.join(&path);
        create_parent(&target)?;
        fs::write(&target, pointer.text())?;
        file::set_mode(&target, metadata.permissions().mode() & 0o700)?;
        written.push(path);
    }
    Ok(written)
}

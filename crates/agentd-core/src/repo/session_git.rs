//! What only the session's own git can tell. Init asks it, and leaves the answers in files for the
//! save. The session can write these files too, so the save trusts them no more than the clone.

use std::path::{Component, Path, PathBuf};

use crate::container;
use crate::names::ProfileName;

/// In the link folder: the ignore rules that git has from outside the clone.
pub const IGNORE_FILE: &str = "git-ignore";
/// In the link folder, if init could not get its answers: the reason.
pub const FAILURE_FILE: &str = "git-failure";
/// In `.git/worktrees/NAME`, for a worktree outside the clone: a commit of all its files.
pub const SNAPSHOT_FILE: &str = "agentd-snapshot";

pub const MAX_RULES_BYTES: u64 = 10 << 20;

/// Where a linked worktree is, in the container. `gitdir` is the text of that file in
/// `.git/worktrees/NAME`.
pub fn worktree_folder(profile: &ProfileName, name: &Path, gitdir: &str) -> PathBuf {
    let own_folder = container::repo(profile).join(".git/worktrees").join(name);
    let mut folder = follow(&own_folder, gitdir.trim_end_matches('\n'));
    folder.pop();
    folder
}

/// The path of `folder` from the clone's top, if it lies below that.
pub fn in_clone<'a>(profile: &ProfileName, folder: &'a Path) -> Option<&'a Path> {
    let path = folder.strip_prefix(container::repo(profile)).ok()?;
    (path != Path::new("")).then_some(path)
}

/// Where `path` leads from `start`, by the names alone. The result has no `..` in it.
pub fn follow(start: &Path, path: &str) -> PathBuf {
    let mut result = PathBuf::new();
    for component in start.join(path).components() {
        match component {
            Component::ParentDir => {
                result.pop();
            }
            Component::CurDir => {}
            name => result.push(name),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path_in_clone(gitdir: &str) -> Option<PathBuf> {
        let profile = "dev".parse().unwrap();
        let folder = worktree_folder(&profile, Path::new("f"), gitdir);
        in_clone(&profile, &folder).map(Path::to_owned)
    }

    #[test]
    fn a_worktree_is_found_by_an_absolute_or_a_relative_path() {
        assert_eq!(
            path_in_clone("/home/dev/repo/.worktrees/f/.git\n"),
            Some(".worktrees/f".into())
        );
        assert_eq!(path_in_clone("../../../.worktrees/f/.git\n"), Some(".worktrees/f".into()));
    }

    #[test]
    fn no_path_that_leaves_the_clone_counts_as_in_it() {
        for gitdir in [
            "/tmp/f/.git",
            "/home/dev/repo-f/.git",
            "/home/dev/repo/.git",
            "/home/dev/repo/a/../../f/.git",
            "../../../../../../../../etc/.git",
        ] {
            assert_eq!(path_in_clone(gitdir), None, "{gitdir}");
        }
    }
}

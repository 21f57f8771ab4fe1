//! Turns whatever a session did in its clone into a bundle and a patch.
//!
//! git never walks the clone, because a nested repository's config could make it run a program.
//! We walk it, and hand git single files and a copy of the session's objects.
//!
//! `steps` has the order of the work:
//!
//! 1. `git_folder` reads the session's `.git`, and `commits` copies its commits out.
//! 2. `scan` finds the changed files of a `work_tree`, and `snapshot` commits them.
//! 3. `linked` does the same for each linked worktree.
//! 4. `export` writes the files.

mod commits;
mod context;
mod export;
mod git_folder;
mod limits;
mod linked;
mod omissions;
mod reflog;
mod request;
mod scan;
mod snapshot;
mod steps;
mod touched;
mod work_tree;

pub use request::{SaveRequest, Saved};
pub use steps::save;

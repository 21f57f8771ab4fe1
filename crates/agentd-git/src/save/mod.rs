//! Turns whatever a session did in its clone into a bundle and a patch.
//!
//! git never walks the clone, because a nested repository's config could make it run a program.
//! We walk it, and hand git single files and a copy of the session's objects.
//!
//! All of it reads the clone through `source`, so the same steps serve a session that still runs.
//! `steps` and `gather` have their order:
//!
//! 1. `git_folder` reads the session's `.git`, and `commits` copies its commits out.
//! 2. `scan` finds the changed files of a `work_tree`, and `snapshot` commits them.
//! 3. `linked` does the same for each linked worktree.
//! 4. `export` writes the files.
//!
//! `boundary` keeps `precheck` and `verify` out of the work. A `checkpoint` stands in for the first
//! three steps while either has the clone, and `leavings` are what `precheck` changed.

mod boundary;
mod checkpoint;
mod commits;
mod context;
mod export;
mod fingerprint;
mod gather;
mod git_folder;
mod leavings;
mod limits;
mod linked;
mod omissions;
mod reflog;
mod request;
mod scan;
mod snapshot;
mod source;
mod steps;
mod touched;
mod work_tree;

pub use boundary::reach_boundary;
pub use request::{SaveRequest, Saved, Scope};
pub use source::Access;
pub use steps::save;

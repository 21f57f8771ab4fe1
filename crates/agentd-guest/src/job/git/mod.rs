//! Notes what the save needs of the session's git, and cannot see from outside the container:
//! the ignore rules in its home, and worktrees that are not in the clone.

mod image_git;
mod notes;
mod read;

pub use notes::GitNotes;

//! Repositories: their addresses, and the parts of git's formats that agentd reads itself.

mod address;
mod author;
pub mod lfs;
pub mod session_git;

pub use address::RepoUrl;
pub use author::Author;

//! Repositories: their addresses, and the parts of git's formats that agentd reads itself.

mod address;
pub mod lfs;
pub mod session_git;

pub use address::RepoUrl;

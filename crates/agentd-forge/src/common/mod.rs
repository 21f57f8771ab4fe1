//! The parts of GitHub's API that Gitea has too.

pub mod comments;
pub mod issues;
pub mod pulls;
pub mod statuses;
pub mod user;

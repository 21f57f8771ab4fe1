//! GitLab.

mod adapter;
mod checks;
mod issues;
mod lists;
mod merge_requests;
mod notes;
mod project;

pub use adapter::GitLab;

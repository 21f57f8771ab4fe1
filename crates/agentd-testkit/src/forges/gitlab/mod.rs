//! A scripted GitLab. No package has its API's description, so it follows `doc/api` and `lib/api` of
//! GitLab's sources, and nothing checks that it does.

mod api;
mod issues;
mod json;
mod merge_requests;
mod notes;
mod project;

pub use api::answer;

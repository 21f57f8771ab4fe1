//! The handlers. Each takes the parts of the daemon that it uses.

pub mod approvals;
pub mod contents;
mod feed;
pub mod hooks;
pub mod operator;
pub mod overview;
pub mod search;
pub mod sessions;
pub mod stream;
pub mod talk;
pub mod tasks;

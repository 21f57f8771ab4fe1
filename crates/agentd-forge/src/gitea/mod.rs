//! Gitea and Forgejo.

mod adapter;
mod checks;
mod issues;
mod pulls;
mod repository;
mod reviews;
mod text_edits;
mod timeline;

pub use adapter::Gitea;

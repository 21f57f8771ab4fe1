//! GitHub and its Enterprise Server.

mod adapter;
mod checks;
mod issues;
mod pulls;
mod repository;
mod reviews;
mod text_edits;

pub use adapter::GitHub;

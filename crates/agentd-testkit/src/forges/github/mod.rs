//! A scripted GitHub, at the addresses of GitHub Enterprise.

mod api;
mod checks;
mod description;
mod graphql;
mod issues;
mod json;
mod pulls;
mod repository;
mod schema;

pub use api::answer;

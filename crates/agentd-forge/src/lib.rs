//! GitHub, Gitea and GitLab behind one trait.

mod changes;
mod common;
mod connect;
mod error;
mod forge;
mod gitea;
mod github;
mod gitlab;
mod history;
mod http;
mod memory;
mod pulls;
mod rights;

pub use connect::connect;
pub use error::{Error, Result};
pub use forge::{Forge, NewPull, Repository};

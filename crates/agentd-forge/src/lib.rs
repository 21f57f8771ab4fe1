//! GitHub, Gitea and GitLab behind one trait.

mod error;
mod forge;

pub use error::{Error, Result};
pub use forge::{Forge, NewPull, Repository};

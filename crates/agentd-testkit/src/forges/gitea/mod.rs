//! A real Gitea.

mod api;
mod program;
mod site;

pub use api::GiteaApi;
pub use site::Gitea;

//! Forges on loopback: a real Gitea, and a scripted GitHub and GitLab.

mod checkout;
mod forge;
mod front;
mod gitea;
mod github;
mod gitlab;
mod scripted;
mod site;

pub use checkout::Checkout;
pub use forge::TestForge;
pub use front::{Asked, Fault, Front};
pub use gitea::GiteaApi;
pub use scripted::Scripted;
pub use site::{BOT, MAINTAINER, READER, Review, STRANGER, SeenComment, SeenPull, Site};

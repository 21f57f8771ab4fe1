//! Where sessions run. [`Engine`] is all that a session knows of that, and [`podman`] implements it.

mod engine;
mod error;
mod folders;
mod link;
mod plan;
pub mod podman;

pub use engine::{Container, Engine, Finish, Incoming, Progress};
pub use error::{Error, Result};
pub use folders::Folders;
pub use link::{Link, LinkError};
pub use plan::{Plan, Volume, VolumeMount};

//! Makes a session's clone, while no session has touched it yet.

pub mod extras;
pub mod files;
mod repositories;
pub mod restore;

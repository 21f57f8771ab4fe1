//! Makes a session's clone, while no session has touched it yet.

pub mod catch_up;
pub mod extras;
pub mod files;
pub mod kept;
pub mod merge;
mod repositories;
pub mod restore;

//! Makes any image into a home for the session's user, then gives up the power to do so.

mod files;
mod mounts;
mod prepare;
mod trust;

pub use prepare::prepare;

//! The engine on this machine. This is the only code that knows Podman, and it uses the REST API.
//!
//! It takes three short cuts. It mounts the daemon's folders, so nothing is delivered or retrieved.
//! Init passes it the descriptors of its sockets, so no traffic is copied. And it removes a container
//! while the work is saved, with the credentials in shared memory meanwhile.

mod api;
mod client;
mod container;
mod doctor;
mod engine;
mod errors;
mod escrow;
mod guest;
mod ids;
mod images;
mod info;
mod mounts;
mod seccomp;
mod settings;
mod sockets;
mod spec;
mod system_service;

pub use doctor::{Finding, Verdict, is_lingering};
pub use engine::Podman;
pub use guest::Guest;

//! Init opens sockets and terminals inside the container, and hands their descriptors out.
//!
//! No byte of traffic then passes through init. It keeps its copies of the sockets, so while no
//! daemon is there, connections wait instead of being refused.

mod client;
mod server;
mod sockets;
mod wire;

pub use client::{Sockets, fetch_sockets, fetch_terminal};
pub use server::Handover;

//! A session's end of its talk with the daemon. Every call blocks, and lasts through a restart of
//! the daemon.

mod branch;
mod child;
mod connection;
mod patience;
mod requests;

pub use child::Child;
pub use connection::Error;
pub use patience::Patience;
pub use requests::{ask, inbox, park, say, spawn, stop, tell, wait};

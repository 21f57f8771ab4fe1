//! HTTP as all forges speak it.

mod client;
mod escape;
mod failure;
mod log;
mod pages;
mod reply;
mod transport;

pub use client::Client;
pub use escape::{escape, escape_parts};
pub use log::log_end;
pub use pages::{Listing, list, list_in, list_until};

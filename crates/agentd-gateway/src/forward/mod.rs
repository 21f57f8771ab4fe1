//! One HTTP request and its reply, passed on as they stream.

mod broker;
mod denial;
mod forwarder;
mod headers;
mod placeholder;
mod reply;
mod websocket;

pub use broker::Broker;
pub use forwarder::{ConnectionPermit, Destination, Forwarder};

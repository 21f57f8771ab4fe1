//! The HTTP API, on the socket and on the TCP port.

mod api;
mod connection;
mod describe;
mod port;
mod replies;
mod requests;
mod routes;
mod socket;
mod state;
mod table;

pub use port::{Port, serve as serve_port};
pub use socket::serve as serve_socket;
pub use state::Api;

//! The TCP port: the dashboard's files and the webhooks for anyone, and the API for the token.

mod access;
mod assets;
mod listener;
mod server;
mod token;

pub use listener::Port;
pub use server::serve;

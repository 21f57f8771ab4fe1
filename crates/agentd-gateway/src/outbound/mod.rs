//! Connections to the real servers. Each is dialled through the policy.

mod client;
mod connector;
mod counted;
mod dialer;
mod proxy;
mod tls;

pub use client::HttpClient;
pub use counted::CountedStream;
pub use dialer::Dialer;
pub use proxy::{Payload, Proxies};
pub use tls::{HttpVersions, TlsClient, tls_client_config};

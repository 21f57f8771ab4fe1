//! What arrives from the container: look-ups, and connections to the proxy and the relays.

mod authority;
mod dns;
mod host_masker;
mod http;
mod listener;
mod router;

pub use authority::Authority;
pub use dns::Resolver;
pub use host_masker::HostMasker;
pub use listener::Listener;
pub use router::Router;

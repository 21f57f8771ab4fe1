//! Where a session may connect.

mod access;
mod address;
mod names;
mod providers;
pub mod proxy;
mod target;
mod traffic;

pub use access::{Access, Mode, Standing, placeholder};
pub use names::{DNS_ADDRESS, Names, PROXY_ADDRESS, Relays};
pub use providers::Provider;
pub use target::{HOST_LOOPBACK, Host, Rule, Target, USUAL_PORTS};
pub use traffic::{HostTraffic, NetworkEvent, Traffic};

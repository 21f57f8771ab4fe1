//! Tells the operator: the notifier puts notices into the outbox, and the courier delivers them.

mod courier;
mod deliver;
mod email;
mod notifier;
mod outages;

pub use courier::Courier;
pub use notifier::Notifier;
pub use outages::announce_outages;

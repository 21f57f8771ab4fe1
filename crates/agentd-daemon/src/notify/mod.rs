//! Tells the operator: the notifier puts notices into the outbox, and the courier delivers them.

mod courier;
mod deliver;
mod notifier;

pub use courier::Courier;
pub use notifier::Notifier;

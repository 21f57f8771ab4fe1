//! Gets sealed work out to its remote.

mod publisher;
mod pusher;

pub use publisher::Publisher;
pub use pusher::Pusher;

//! Gets sealed work out to its remote.

mod publisher;

pub use publisher::Publisher;

//! Gets sealed work out to its remote, and into a pull request.

mod account;
mod delayed;
mod opener;
mod publisher;
mod pusher;

pub use account::account_of;
pub use opener::Opener;
pub use publisher::Publisher;
pub use pusher::Pusher;

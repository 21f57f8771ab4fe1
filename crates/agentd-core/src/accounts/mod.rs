//! Who a session is: its user in the container, and that user's ids on the host.

pub mod ids;
mod passwd;

pub use passwd::{group_with, passwd_with, user};

//! Mail: replies to notices, and new tasks.
//!
//! The reader goes through the mailbox over `imap`, and hands each new mail to the clerk.

mod clerk;
mod imap;
mod login;
mod reader;

pub use clerk::Clerk;
pub use imap::check_inbox;
pub use reader::InboxReader;

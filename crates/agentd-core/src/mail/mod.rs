//! What a mail in the inbox means: a reply to a notice, a new task, or nothing.
//!
//! [`Rules::judge`] decides on the [`Header`] alone, so the body of a stranger's mail is never read.

mod address;
mod authentication;
mod content;
mod cursor;
mod header;
mod html;
mod pace;
mod quoting;
mod rules;
mod syntax;
mod topic;

pub use address::Address;
pub use content::{Attachment, Content, MAX_MAIL_BYTES};
pub use cursor::Cursor;
pub use header::{Header, MAX_HEADER_BYTES};
pub use pace::Pace;
pub use rules::{Rules, Verdict};
pub use topic::{Key, Topic};

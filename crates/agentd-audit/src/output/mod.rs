//! `output.log`: both streams as plain text, with the head and the tail kept past the limit.
//!
//! The first half of the limit goes straight into `output.log`. Later output goes into
//! `overflow/POSITION` files, of which the last two are kept, and the seal appends their end.
//! `output.streams` lists each position at which the output changed between stdout and stderr.
//!
//! The files alone say how much has been stored, so a new daemon continues where the last was
//! killed.

mod layout;
mod log;
#[cfg(test)]
mod tests;
mod view;

pub use layout::OVERFLOW;
pub use log::OutputLog;
pub use view::OutputView;

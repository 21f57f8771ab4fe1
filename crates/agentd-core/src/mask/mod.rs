//! Replaces credentials in text with `[masked:NAME]`.
//!
//! Matching ignores white space and letter case, so a value is found however it was wrapped or
//! indented, and after a tool has made a host's or a header's name of it.

mod forms;
mod masker;
mod patterns;
mod stream;
#[cfg(test)]
mod tests;

pub use masker::Masker;
pub use stream::MaskedStream;

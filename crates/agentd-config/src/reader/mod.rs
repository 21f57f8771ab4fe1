//! Reads TOML tables key by key, collecting problems instead of stopping at the first.
//!
//! A message never quotes the file's raw line, which may hold a secret. It shows the offending
//! value only for keys whose values are not secrets, and even then without a URL's password.

mod document;
mod table;
mod values;

pub use document::Problem;
pub use table::{Location, Table, read_document};
pub use values::{argv, boolean, list_of, number, size_from, string, strings, whole_number};

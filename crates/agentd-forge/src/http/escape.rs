//! Puts names into addresses.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// For one part of a path, or a value in a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Keeps the slashes, for where an API takes them: some proxies refuse escaped ones.
pub fn escape_parts(text: &str) -> String {
    text.split('/').map(escape).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_name_ends_its_place() {
        assert_eq!(escape("a/b#1?x=é&%+"), "a%2Fb%231%3Fx%3D%C3%A9%26%25%2B");
        assert_eq!(escape_parts("fix/v1.2_a-b#7"), "fix/v1.2_a-b%237");
    }
}

//! Credential values.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::VariableName;

/// Linux refuses a variable of more than 128 KiB.
pub const MAX_VARIABLE_BYTES: usize = 100_000;

pub fn check_variable_text(text: &str, limit: usize) -> Result<(), String> {
    if text.len() > limit {
        Err(format!("is longer than {limit} bytes; pass long text as a file, with --input"))
    } else if text.contains('\0') {
        Err("holds a NUL byte, which a variable cannot".into())
    } else {
        Ok(())
    }
}

/// A value that cannot be printed. It is serialised only onto the link to init, and into the shared
/// memory in which it waits during teardown.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(String);

/// A value with the name that stands for it in masked text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedSecret {
    pub name: VariableName,
    pub value: Secret,
}

impl Secret {
    /// The error completes the sentence "the value …".
    pub fn new(bytes: Vec<u8>) -> Result<Self, String> {
        if bytes.len() > MAX_VARIABLE_BYTES {
            return Err(format!("is longer than {MAX_VARIABLE_BYTES} bytes"));
        }
        match String::from_utf8(bytes) {
            Ok(text) if text.trim().is_empty() => Err("is empty".into()),
            Ok(text) if !text.contains('\0') => Ok(Self(text)),
            _ => Err("is not UTF-8 text".into()),
        }
    }

    /// The content of a file, or a command's output. One line loses what an editor or `echo` put
    /// around it. Several lines, such as a PEM key, stay as they are.
    pub fn from_saved(bytes: Vec<u8>) -> Result<Self, String> {
        let Self(text) = Self::new(bytes)?;
        let text = text.trim_start_matches('\u{feff}');
        let line = text.trim();
        let value = if line.contains('\n') { text } else { line };
        Self::new(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_is_trimmed_and_several_are_kept() {
        let read = |text: &str| Secret::from_saved(text.into()).map(|secret| secret.0);
        assert_eq!(read("\u{feff}token \r\n").unwrap(), "token");
        assert_eq!(read("-----BEGIN\nabc\n").unwrap(), "-----BEGIN\nabc\n");
        assert_eq!(read("\u{feff}\n").unwrap_err(), "is empty");
        assert_eq!(read("a\0b").unwrap_err(), "is not UTF-8 text");
    }

    #[test]
    fn debugging_shows_nothing() {
        assert_eq!(format!("{:?}", Secret::new("abc".into()).unwrap()), "[secret]");
    }
}

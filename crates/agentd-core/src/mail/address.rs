//! One mailbox's address.

use std::fmt;
use std::str::FromStr;

/// In lower case, since no provider tells two people apart by case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.split('@').next().unwrap_or_default()
    }

    pub fn domain(&self) -> &str {
        self.0.rsplit('@').next().unwrap_or_default()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_part = |part: &str| {
            let is_foreign = |c: char| c.is_whitespace() || c.is_control() || "@<>,;".contains(c);
            !part.is_empty() && !part.contains(is_foreign)
        };
        let text = text.trim();
        match text.split_once('@') {
            // Only ASCII: the Kelvin sign would otherwise become a k.
            Some((name, domain)) if is_part(name) && is_part(domain) => {
                Ok(Self(text.to_ascii_lowercase()))
            }
            _ => Err("write one address, such as me@example.com".into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

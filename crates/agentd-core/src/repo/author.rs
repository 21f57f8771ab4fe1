//! Whose name is on a session's commits.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub name: String,
    pub email: String,
}

impl FromStr for Author {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = |part: &str| {
            part.contains(char::is_alphanumeric)
                && !part.contains(|c: char| c.is_control() || matches!(c, '<' | '>'))
        };
        let parts = text.trim().strip_suffix('>').and_then(|text| text.split_once('<'));
        match parts.map(|(name, email)| (name.trim(), email.trim())) {
            Some((name, email)) if is_plain(name) && is_plain(email) && email.contains('@') => {
                Ok(Self { name: name.into(), email: email.into() })
            }
            _ => Err("write a name and an address, such as Site Bot <bot@example.com>".into()),
        }
    }
}

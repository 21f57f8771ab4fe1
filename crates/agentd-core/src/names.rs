//! Names that are checked once, where they enter, and trusted from then on.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub type SessionId = uuid::Uuid;

/// An id that looks random, and is the same for the same `bytes`.
pub fn derived_id(bytes: &[u8]) -> uuid::Uuid {
    let digest = Sha256::digest(bytes);
    uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
}

/// Gives a name its conversions, all of which go through `$is_valid`. `$rule` is their error.
macro_rules! checked_by {
    ($name:ident, $is_valid:ident, $rule:expr) => {
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                if $is_valid(&text) { Ok(Self(text)) } else { Err($rule.to_owned()) }
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

/// A profile's name, which is also the user of its sessions and a folder of the audit root.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct ProfileName(String);

checked_by!(
    ProfileName,
    is_profile_name,
    "a profile's name is a unix user name other than root: up to 32 of a-z, 0-9, _ and -, \
     starting with a letter or _"
);

fn is_profile_name(text: &str) -> bool {
    text.len() <= 32
        && text != "root"
        && text.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c))
}

/// The name of an environment variable.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct VariableName(String);

checked_by!(
    VariableName,
    is_variable_name,
    "a variable's name has only letters, digits and _, and does not start with a digit"
);

impl VariableName {
    /// The name for a message. People paste a token where its variable's name belongs, and many
    /// tokens are valid names.
    pub fn shown(&self) -> String {
        if crate::text::resembles_token(&self.0) {
            format!("{}… (this looks like a secret, not like a name)", &self.0[..3])
        } else {
            self.0.clone()
        }
    }
}

fn is_variable_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A branch, a tag, a full ref or a commit id. It can never be read as an option or a refspec.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct GitRef(String);

checked_by!(
    GitRef,
    is_git_ref,
    "a ref is a branch, a tag, a name under refs/ or a commit id, spelled as git allows"
);

fn is_git_ref(text: &str) -> bool {
    text.len() <= 255
        && !text.starts_with(['-', '+'])
        && !text.ends_with('.')
        && !text.contains("..")
        && !text.contains("@{")
        && !text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && text
            .split('/')
            .all(|part| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock"))
}

/// The name of a file in `/agentd/input`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct InputName(String);

checked_by!(
    InputName,
    is_input_name,
    "an input's name is a file name of up to 255 bytes, without a folder"
);

fn is_input_name(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text != "." && text != ".." && !text.contains(['/', '\0'])
}

/// A container image's reference.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct ImageName(String);

checked_by!(
    ImageName,
    is_image_name,
    "an image is named like localhost/builder or registry.example.com/team/image:tag"
);

fn is_image_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !text.contains("..")
        && !text.contains("//")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_rule<T: FromStr>(good: &[&str], bad: &[&str]) {
        for text in good {
            assert!(text.parse::<T>().is_ok(), "{text:?} is refused");
        }
        for text in bad {
            assert!(text.parse::<T>().is_err(), "{text:?} is accepted");
        }
    }

    #[test]
    fn profile_names_are_unix_users() {
        let long = "a".repeat(33);
        assert_rule::<ProfileName>(
            &["a", "site-builder", "_x1"],
            &["", "root", "A", "1a", "../a", &long],
        );
    }

    #[test]
    fn refs_are_never_options_or_refspecs() {
        assert_rule::<GitRef>(
            &["main", "fix/a", "refs/pull/1/head", "v1.0", "héllo"],
            &["", "--upload-pack=x", "+a", "a:b", "a..b", "a b", "a/", "/a", "a.lock", "a\n"],
        );
    }

    #[test]
    fn inputs_stay_in_their_folder() {
        assert_rule::<InputName>(&["a b.txt", ".env"], &["", "..", "a/b", "/etc"]);
    }

    #[test]
    fn a_token_in_place_of_a_name_is_not_shown() {
        let shown = |name: &str| name.parse::<VariableName>().unwrap().shown();
        assert!(!shown("ghp_16C7e42F292c6912E7710c838347Ae178B4a").contains("16C7"));
        assert_eq!(shown("AGENTD_GITHUB_TOKEN_2025"), "AGENTD_GITHUB_TOKEN_2025");
    }
}

//! What a checkout was made from.

use std::collections::BTreeMap;

use agentd_core::names::ProfileName;
use agentd_core::repo::{Author, RepoUrl};
use serde::{Deserialize, Serialize};

use crate::refs::{Refs, Target};

/// Everything that decides what a fresh checkout holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub profile: ProfileName,
    pub url: RepoUrl,
    pub refs: Refs,
    pub target: Target,
    #[serde(default)]
    pub author: Option<Author>,
}

/// What a finished checkout is.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub origin: Origin,
    /// The text of each `.gitattributes`.
    pub attributes: BTreeMap<String, String>,
}

impl Description {
    pub fn uses_lfs(&self) -> bool {
        let lines = self.attributes.values().flat_map(|text| text.lines());
        let mut rules = lines.filter(|line| !line.trim_start().starts_with('#'));
        rules.any(|rule| rule.contains("filter=lfs"))
    }
}

//! What a save could not get into the bundle.

use std::collections::BTreeSet;
use std::path::Path;

use agentd_core::summary::LeftOut;
use serde::{Deserialize, Serialize};

use super::limits::is_too_deep;
use crate::shortage::Shortage;

const IN_SUBMODULE: &str = "a bundle cannot hold changes in a submodule";
const MAX_PARTS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct Omissions {
    pub left_out: LeftOut,
    /// Why the checkout must not be removed.
    pub reasons_to_keep: Vec<String>,
    /// The paths of the clone that hold work which the bundle lacks.
    pub parts: BTreeSet<String>,
    /// Whether such work may be anywhere else too.
    is_scattered: bool,
    /// Whether a step has failed, as against work that no bundle can hold.
    #[serde(skip)]
    pub has_failed: bool,
    #[serde(skip)]
    pub shortage: Option<Shortage>,
}

impl Omissions {
    pub fn keep_checkout(&mut self, reason: &str) {
        self.add_reason(reason);
        self.is_scattered = true;
    }

    pub fn fail(&mut self, what: &str, error: &anyhow::Error) {
        self.keep_checkout(&format!("{what}: {error:#}"));
        self.has_failed = true;
        self.shortage = self.shortage.max(Shortage::of(error));
    }

    /// Lists a path of the clone that is no work, so that the checkout can still go.
    pub fn mention(&mut self, path: &Path, reason: &str) {
        self.left_out.add(&format!("repo/{}", path.display()), reason);
    }

    /// Lists work that the bundle cannot hold.
    pub fn leave_out(&mut self, path: &Path, reason: &str) {
        self.mention(path, reason);
        self.add_reason(reason);
        self.add_part(path);
    }

    pub fn leave_out_submodule(&mut self, folder: &Path) {
        self.leave_out(folder, IN_SUBMODULE);
        self.keep_submodule_repositories();
    }

    pub fn keep_submodule_repositories(&mut self) {
        self.add_reason(IN_SUBMODULE);
        self.add_part(".git/modules".as_ref());
    }

    pub fn merge(&mut self, other: Self) {
        self.left_out.merge(other.left_out);
        for reason in &other.reasons_to_keep {
            self.add_reason(reason);
        }
        for part in &other.parts {
            self.add_part(part.as_ref());
        }
        self.is_scattered |= other.is_scattered;
        self.has_failed |= other.has_failed;
        self.shortage = self.shortage.max(other.shortage);
    }

    /// Empty unless they hold all that the bundle lacks.
    pub fn missing_parts(&self) -> Vec<String> {
        if self.is_scattered { Vec::new() } else { self.parts.iter().cloned().collect() }
    }

    fn add_reason(&mut self, reason: &str) {
        if !self.reasons_to_keep.iter().any(|known| known == reason) {
            self.reasons_to_keep.push(reason.to_owned());
        }
    }

    fn add_part(&mut self, path: &Path) {
        match path.to_str() {
            Some(part) if self.parts.len() < MAX_PARTS && !is_too_deep(path) => {
                self.parts.insert(part.to_owned());
            }
            _ => self.is_scattered = true,
        }
    }
}

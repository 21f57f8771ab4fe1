//! What a save could not get into the bundle.

use std::path::Path;

use agentd_core::summary::LeftOut;

use crate::shortage::Shortage;

pub const IN_SUBMODULE: &str = "a bundle cannot hold changes in a submodule";

#[derive(Default)]
pub struct Omissions {
    pub left_out: LeftOut,
    /// Why the checkout must not be removed.
    pub reasons_to_keep: Vec<String>,
    pub shortage: Option<Shortage>,
}

impl Omissions {
    pub fn keep_checkout(&mut self, reason: &str) {
        if !self.reasons_to_keep.iter().any(|known| known == reason) {
            self.reasons_to_keep.push(reason.to_owned());
        }
    }

    pub fn fail(&mut self, what: &str, error: &anyhow::Error) {
        self.keep_checkout(&format!("{what}: {error:#}"));
        self.shortage = self.shortage.max(Shortage::of(error));
    }

    /// Lists a path of the clone that is no work, so that the checkout can still go.
    pub fn mention(&mut self, path: &Path, reason: &str) {
        self.left_out.add(&format!("repo/{}", path.display()), reason);
    }

    /// Lists work that the bundle cannot hold.
    pub fn leave_out(&mut self, path: &Path, reason: &str) {
        self.mention(path, reason);
        self.keep_checkout(reason);
    }

    pub fn merge(&mut self, other: Self) {
        self.left_out.merge(other.left_out);
        for reason in &other.reasons_to_keep {
            self.keep_checkout(reason);
        }
        self.shortage = self.shortage.max(other.shortage);
    }
}

//! The error of a push that only force could make.

use std::fmt;

/// The remote's branch has commits that the work lacks.
#[derive(Debug)]
pub struct Overtaken {
    pub(crate) branch: String,
}

impl fmt::Display for Overtaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the branch {} has commits that this work lacks, and agentd never forces a push; \
             merge them into the work first",
            self.branch
        )
    }
}

impl std::error::Error for Overtaken {}

//! What a save is asked for, and what comes of it.

use std::path::PathBuf;

use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::publish::TakenRefs;
use agentd_core::summary::{Changes, LeftOut};

use crate::shortage::Shortage;

/// What decides which of the clone's content is the session's work.
pub struct Scope {
    pub session_id: SessionId,
    /// The folder in which init has noted what the session's git told it.
    pub notes: PathBuf,
    /// How many bytes the bundle and the patches may take together.
    pub budget: u64,
    pub taken: TakenRefs,
    /// For the commit of what the session has not committed. A save replaces a boundary's.
    pub message: String,
    /// What the remote has there is the task's own work.
    pub pull_branch: Option<String>,
    /// So is this commit of a parent's, wherever the remote has it.
    pub handed_over: Option<String>,
}

pub struct SaveRequest {
    pub scope: Scope,
    pub patch: PathBuf,
    /// For the branches and stashes that `patch` does not show.
    pub other_patch: PathBuf,
    pub bundle: PathBuf,
    pub masker: Masker,
    /// Set if the work may hold a value that `masker` lacks. The patch then only says so.
    pub hides_patches: bool,
}

#[derive(Default)]
pub struct Saved {
    pub changes: Changes,
    pub left_out: LeftOut,
    /// Why the bundle is not all of the work, if it is not.
    pub reasons_to_keep: Vec<String>,
    /// The paths of the clone that hold all the rest. Empty if that may be anywhere.
    pub missing_parts: Vec<String>,
    /// Set if one of those reasons may pass.
    pub shortage: Option<Shortage>,
    /// Whether the main patch does.
    pub adds_conflict_markers: bool,
}

//! What a reviewer is told of a session's work.

use crate::metering::Usage;
use crate::names::SessionId;

/// Its words are the session's: masked, and not yet made inert.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub session_id: SessionId,
    pub title: Option<String>,
    pub summary: String,
    /// The `verify` command, if that has passed.
    pub verified_by: Option<Vec<String>>,
    /// Of the task and its children, up to this session.
    pub usage: Usage,
    pub seal_digest: String,
}

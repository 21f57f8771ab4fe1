//! How agentd knows its own comments, whoever the token belongs to.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::model::Comment;
use crate::names::derived_id;

const OPENING: &str = "<!-- agentd ";

/// It names one comment. Nobody can guess it before that is posted, and so nobody can forestall it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Marker(Uuid);

impl Marker {
    pub fn new(secret: Uuid, topic: &str) -> Self {
        Self(derived_id(format!("{secret} {topic}").as_bytes()))
    }

    /// The marker comes first, so that a reply which quotes the comment is not taken for it.
    pub fn put_on(self, text: &str) -> String {
        format!("{OPENING}{} -->\n{text}", self.0.simple())
    }

    pub fn is_on(self, comment: &Comment) -> bool {
        comment.text.starts_with(self.put_on("").trim_end())
    }

    pub fn is_any_on(comment: &Comment) -> bool {
        comment.text.starts_with(OPENING)
    }
}

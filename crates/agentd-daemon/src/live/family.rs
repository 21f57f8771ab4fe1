//! What a session can ask for its children.

use std::fs::File;

use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;
use agentd_protocol::talk::{ChildNews, ChildWork};
use async_trait::async_trait;
use uuid::Uuid;

use crate::refusal::Refusal;

/// Its text is masked.
pub struct Spawn {
    pub id: Uuid,
    pub profile: String,
    pub request: String,
    pub title: Option<String>,
}

pub struct WorkOfChild {
    pub session_id: SessionId,
    pub description: ChildWork,
    /// The pack and its index.
    pub files: [File; 2],
}

/// The values of the credentials that have been found in work which a session has taken.
#[derive(Default)]
pub struct InheritedSecrets {
    /// Every value that may be in that work. These stay on the host.
    pub possible: Vec<NamedSecret>,
    /// Those that are known to be in it, and that may enter a container.
    pub for_init: Vec<NamedSecret>,
}

/// `parent` is the session that asks. A child has been [found](Self::find) among its own.
#[async_trait]
pub trait Family: Send + Sync {
    /// Returns the child's first session.
    async fn spawn(
        &self,
        parent: &Summary,
        spawn: Spawn,
        masker: &Masker,
    ) -> Result<Summary, Refusal>;

    /// By their ids, or prefixes of those. Without any, all of its children.
    async fn find(&self, parent: &Summary, names: &[String]) -> Result<Vec<TaskId>, Refusal>;

    /// Those that have not ended, or had not when the session `parent` began.
    async fn open_children(&self, parent: &Summary) -> Result<Vec<TaskId>, Refusal>;

    /// Returns once there is news that ends a wait for `children`.
    async fn wait(
        &self,
        parent: &Summary,
        children: &[TaskId],
        is_attentive: bool,
    ) -> Result<(), Refusal>;

    /// The parent counts as told of what this returns.
    async fn news(
        &self,
        parent: &Summary,
        children: &[TaskId],
        is_attentive: bool,
    ) -> Result<Vec<ChildNews>, Refusal>;

    async fn work(&self, child: TaskId) -> Result<WorkOfChild, Refusal>;

    async fn inherited_secrets(&self, session: SessionId) -> Result<InheritedSecrets, Refusal>;

    /// Returns a sentence about what the text has done.
    async fn say(
        &self,
        parent: &Summary,
        child: TaskId,
        id: Uuid,
        text: String,
    ) -> Result<String, Refusal>;

    async fn stop(&self, child: TaskId) -> Result<(), Refusal>;
}

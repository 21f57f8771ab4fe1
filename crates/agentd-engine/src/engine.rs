//! The traits. They name no host path, descriptor or shared memory, so that a container may be on
//! another machine.
//!
//! ```text
//! ensure ─▶ attach ─▶ listen ─▶ deliver ─▶ (the job runs) ─▶ retrieve ─▶ remove
//!             ▲                                  │
//!             └────── the link broke, or the daemon restarted
//! ```
//!
//! Any call can be repeated, by this daemon or the next, and its future can be dropped.

use std::sync::Arc;

use agentd_core::container::{Image, Resources};
use agentd_core::names::{ImageName, ProfileName, SessionId};
use agentd_core::network::Relays;
use agentd_core::secret::NamedSecret;
use agentd_host::net::{Connection, Datagram, Duplex};
use async_trait::async_trait;
use futures_util::stream::BoxStream;

use crate::error::Result;
use crate::link::Link;
use crate::plan::Plan;

/// Hears of each step that can take long.
pub type Progress = Arc<dyn Fn(String) + Send + Sync>;

#[async_trait]
pub trait Engine: Send + Sync {
    /// Gets the image ready for sessions of that user.
    async fn prepare_image(
        &self,
        name: &ImageName,
        user: &ProfileName,
        progress: Progress,
    ) -> Result<Image>;

    /// Like [`Self::prepare_image`], but it may answer from memory. If the name stands for another
    /// image by now, attaching to a container of this one fails as transient.
    async fn likely_image(
        &self,
        name: &ImageName,
        user: &ProfileName,
        progress: Progress,
    ) -> Result<Image> {
        self.prepare_image(name, user, progress).await
    }

    /// Fails if a limit would not be enforced.
    async fn check_limits(&self, _: &Resources) -> Result<()> {
        Ok(())
    }

    /// The uid and gid that the files in a session's folders must have, unless the daemon's serve.
    fn file_owner(&self) -> Result<Option<(u32, u32)>> {
        Ok(None)
    }

    /// The session's container, which may or may not exist.
    fn container(&self, id: SessionId) -> Box<dyn Container>;

    /// The sessions for which this daemon, or an earlier one, has a container.
    async fn list(&self) -> Result<Vec<SessionId>>;

    /// Ends what the engine runs for itself. Containers keep running.
    async fn shut_down(&self) {}
}

#[async_trait]
pub trait Container: Send + Sync {
    /// Has the container started, without waiting for that. The daemon may then fill its folders.
    async fn ensure(&mut self, plan: Plan, progress: Progress) -> Result<()>;

    /// Connects to init, in place of any earlier link.
    async fn attach(&mut self) -> Result<Link>;

    /// Takes what the session sends to the daemon. Without `relays` it has no gateway.
    async fn listen(&mut self, relays: Option<Relays>) -> Result<Incoming>;

    /// Gives each volume the content of its [folder](crate::Folders).
    async fn deliver(&mut self) -> Result<()>;

    /// The values that init was started with, if they can still be learnt.
    async fn credentials(&mut self) -> Option<Vec<NamedSecret>>;

    /// Ends the session's processes, and gives each folder what its volume has, as far as that
    /// still exists.
    async fn retrieve(&mut self, finish: Finish<'_>) -> Result<()>;

    /// Leaves nothing of the container, and no way to retrieve its work.
    async fn remove(&mut self) -> Result<()>;
}

/// What the daemon knows of a session that has ended.
#[derive(Clone, Copy)]
pub struct Finish<'a> {
    /// Whether init has reported that it is the last process.
    pub is_quiet: bool,
    /// The values that the session was given. [`Container::credentials`] should know them until
    /// the container is removed, since the next daemon may need them to mask the work.
    pub credentials: Option<&'a [NamedSecret]>,
}

/// What a session sends to the daemon, apart from the link.
pub struct Incoming {
    /// From `agentd tell`, `ask` and `inbox`.
    pub talk: BoxStream<'static, Box<dyn Duplex>>,
    /// To the gateway's resolver.
    pub lookups: BoxStream<'static, Datagram>,
    /// To the gateway's proxy and relays.
    pub connections: BoxStream<'static, Connection>,
}

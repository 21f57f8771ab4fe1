//! What the daemon and init say to each other.
//!
//! ```text
//! daemon                         init
//!        ◀── Hello ───────────   on every connection
//!        ─── SetUp, Start ───▶   once in init's life; on later connections, Ack
//!        ◀── output, Step ────   from the acknowledged position on
//!        ─── Ack, Stop ──────▶
//!        ◀── Ended ───────────   every process of the session is gone
//!        ─── Release ────────▶   init exits
//! ```

use std::collections::BTreeMap;
use std::time::Duration;

use agentd_core::container::User;
use agentd_core::report::{Report, Step};
use agentd_core::secret::NamedSecret;
use serde::{Deserialize, Serialize};

/// A daemon adopts only sessions whose init speaks this version.
pub const VERSION: u32 = 1;

/// The sockets' names in the link folder. Over the second, init hands out listeners and terminals.
pub const SOCKET: &str = "init.sock";
pub const HANDOVER_SOCKET: &str = "handover.sock";

/// The time between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToInit {
    /// Runs nothing yet, so it need not wait for the ledger.
    SetUp(Box<Job>),
    Start,
    /// The output before this position is in the record.
    Ack(u64),
    Stop,
    Release,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromInit {
    Hello {
        version: u32,
        /// The values that init was started with, or `None` if it has not been started.
        credentials: Option<Vec<NamedSecret>>,
    },
    Step(Step),
    Ended(Report),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub user: User,
    /// Run in order, until one fails.
    pub steps: Vec<(Step, Vec<String>)>,
    pub env: BTreeMap<String, String>,
    pub credentials: Vec<NamedSecret>,
    pub timeout: Duration,
    /// Set if the session uses the gateway: the image's own `SSL_CERT_FILE`, or a usual place.
    pub image_certificates: Option<Vec<String>>,
    /// Whether the gateway ends TLS for any host, so that every tool must trust it.
    #[serde(default)]
    pub has_brokered_hosts: bool,
    /// How much output init may hold while no daemon is connected.
    pub backlog_bytes: u64,
}

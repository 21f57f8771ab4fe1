//! What the daemon and init say to each other.
//!
//! ```text
//! daemon                         init
//!        ◀── Hello ───────────   on every connection
//!        ─── SetUp, Start ───▶   once in init's life; on later connections, Ack
//!        ◀── output, Step ────   from the acknowledged position on
//!        ─── Ack, Stop ──────▶
//!        ─── MayRest ────────▶   on every connection, and when it changes      version 2
//!        ◀── Progress ────────   after the first MayRest, and when it changes  version 2
//!        ─── Begin ──────────▶   each step but the first waits for this        version 2
//!        ─── Mask ───────────▶   before the job gets a child's work            version 3
//!        ◀── Masked ──────────   in reply                                      version 3
//!        ◀── Ended ───────────   every process of the session is gone
//!        ─── Release ────────▶   init exits
//! ```

use std::collections::BTreeMap;
use std::time::Duration;

use agentd_core::container::User;
use agentd_core::report::{Progress, Report, Step};
use agentd_core::secret::NamedSecret;
use serde::{Deserialize, Serialize};

/// The newest version that this executable speaks, and the one that its init greets with.
///
/// A session keeps the init that it began with, so a daemon meets older and newer ones. A field with
/// a default needs no new version. A new message does, and neither end may send one of a later version
/// than was [negotiated](negotiate). Init sends none before the daemon has.
pub const VERSION: u32 = 3;

/// The first version in which a job rests, and pauses between its steps.
pub const PROGRESS_VERSION: u32 = 2;

/// The first version in which init can be given more to mask.
pub const MASK_VERSION: u32 = 3;

/// The version of the first release.
const OLDEST_VERSION: u32 = 1;

/// The version to speak with an init that has greeted with `theirs`.
pub fn negotiate(theirs: u32) -> Option<u32> {
    let shared = theirs.min(VERSION);
    (shared >= OLDEST_VERSION).then_some(shared)
}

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
    /// Whether the session waits for an answer or for children, with no traffic. If so, init stops
    /// the clock while the processes are idle. Each of these ends a rest, and the last one holds
    /// while no daemon is connected.
    MayRest(bool),
    Begin(Step),
    /// More values for [`Job::also_masked`].
    Mask(Vec<NamedSecret>),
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
    Progress(Progress),
    /// A `Mask` with this many values holds for all that is printed from now on.
    Masked(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub user: User,
    /// Run in order, until one fails.
    pub steps: Vec<(Step, Vec<String>)>,
    pub env: BTreeMap<String, String>,
    pub credentials: Vec<NamedSecret>,
    /// Values that are in work which the session has taken. Init masks them in the output, and gives
    /// them to nobody.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_masked: Vec<NamedSecret>,
    pub timeout: Duration,
    /// Set if the session uses the gateway: the image's own `SSL_CERT_FILE`, or a usual place.
    pub image_certificates: Option<Vec<String>>,
    /// Whether the gateway ends TLS for any host, so that every tool must trust it.
    #[serde(default)]
    pub has_brokered_hosts: bool,
    /// How much output init may hold while no daemon is connected.
    pub backlog_bytes: u64,
    /// The text of the wake file.
    #[serde(default)]
    pub wake: Option<String>,
    /// The job goes on even if `precheck` finds nothing ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_under_way: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_that_both_ends_speak_is_chosen() {
        assert_eq!(negotiate(1), Some(1), "the init of 0.1.0");
        assert_eq!(negotiate(VERSION + 1), Some(VERSION), "the init of a later release");
        assert_eq!(negotiate(0), None);
    }

    #[test]
    fn the_messages_of_version_3_keep_their_words() {
        let mask = r#"{"Mask":[{"name":"KEY","value":"not-a-real-key"}]}"#;
        let read: ToInit = serde_json::from_str(mask).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), mask);
        assert_eq!(serde_json::to_string(&FromInit::Masked(1)).unwrap(), r#"{"Masked":1}"#);
    }
}

//! What a session needs of the daemon, apart from its engine.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::{Config, Profile};
use agentd_core::job_log::{JobEvent, JobLog};
use agentd_core::lifecycle::State;
use agentd_core::names::SessionId;
use agentd_core::network::Relays;
use agentd_core::outcome::Ending;
use agentd_core::output::Chunk;
use agentd_core::report::{Finished, Step};
use agentd_core::secret::NamedSecret;
use agentd_core::summary::{
    Activity, Changes, KeptCheckout, LeftOut, Masking, OutputSize, Proposal, Summary,
};
use agentd_core::task::Wake;
use agentd_core::units::Timestamp;
use agentd_engine::{Engine, Incoming, VolumeMount};
use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::live::{InheritedSecrets, Live};
use crate::store::ledger::Entry;

/// What all sessions share.
#[derive(Clone)]
pub struct Ports {
    pub engine: Arc<dyn Engine>,
    pub bookkeeper: Arc<dyn Bookkeeper>,
    pub capacity: Arc<dyn Capacity>,
    pub factory: Arc<dyn Factory>,
}

/// Keeps the ledger.
#[async_trait]
pub trait Bookkeeper: Send + Sync {
    async fn store(&self, entry: &Entry) -> Result<()>;

    /// What was stored last, unless the session has been concluded.
    fn unfinished(&self, id: SessionId) -> Option<Entry>;

    /// Stores a sealed session in one transaction with all that follows from it. Returns its retry.
    async fn conclude(&self, sealed: Entry) -> Result<Option<Entry>>;

    fn note_duration(&self, state: State, duration: Duration);
}

/// The machine's room for sessions.
#[async_trait]
pub trait Capacity: Send + Sync {
    /// Fails while a disk is full.
    fn check_disks(&self) -> Result<()>;

    /// Gives up the reserve of a disk that is full.
    fn use_reserve(&self);

    async fn empty_trash(&self);

    /// Finds out now which sessions are filling a disk, and tells their [`Live`].
    async fn find_disk_fillers(&self);

    /// Whether any session has a container, whose end will make room for another.
    fn has_containers(&self) -> bool;
}

/// Makes what belongs to one session.
pub trait Factory: Send + Sync {
    fn files(&self, of: Owner<'_>) -> (Box<dyn Recorder>, Box<dyn Workspace>);

    /// It picks up from the record's events, if there are any.
    fn network(&self, of: Owner<'_>) -> Box<dyn Network>;
}

#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub summary: &'a Summary,
    pub config: &'a Arc<Config>,
    pub live: &'a Arc<Live>,
}

/// Writes the session's record.
#[async_trait]
pub trait Recorder: Send + Sync {
    /// Creates the record, unless that has been done.
    async fn open(&mut self, summary: &Summary) -> Result<()>;

    fn update(&self, summary: &Summary) -> Result<()>;

    /// Adds a line to `events.jsonl`. A full disk shows in the writes that matter more.
    fn note(&self, event: &str, details: serde_json::Value);

    /// Adds a line that the result depends on.
    fn log(&self, event: &JobEvent) -> Result<()>;

    fn job_log(&self) -> Result<JobLog>;

    /// The position after the output that is stored.
    fn output_end(&mut self) -> Result<u64>;

    fn append(&mut self, chunk: &Chunk) -> Result<()>;

    /// Lets clients read the output that is stored.
    fn show_output(&mut self, summary: &Summary) -> Result<()>;

    async fn finish_output(&mut self, summary: &Summary) -> Result<OutputSize>;

    /// The slow half of the seal. Nothing may be written to the record from here on.
    async fn sum(&mut self) -> Result<()>;

    /// Returns the summary with its seal, which is the first one if this is a repeat.
    async fn seal(&mut self, summary: Summary) -> Result<Summary>;
}

/// The daemon's side of the clone and of `runa/`.
#[async_trait]
pub trait Workspace: Send + Sync {
    /// Throws away what an earlier attempt has left. Nothing of the session has run.
    async fn reset(&mut self) -> Result<()>;

    /// Gives each volume a folder at once, so that a container can start while they are filled.
    async fn claim(&mut self, summary: &Summary, profile: &Profile) -> Result<Vec<VolumeMount>>;

    async fn fill(
        &mut self,
        summary: &Summary,
        profile: &Profile,
        file_owner: Option<(u32, u32)>,
    ) -> Result<StartingPoint>;

    /// Init waits before the step `next`, so that the command's work can be told from what `precheck`
    /// and `verify` leave. It may be repeated until that step begins, and fails only if another try
    /// may do better.
    async fn reach_boundary(&self, summary: &Summary, next: Step) -> Result<()>;

    async fn inherited_secrets(&self, summary: &Summary) -> Result<InheritedSecrets>;

    /// Puts the work into the record, and masks that. It fails only if another try may do better.
    async fn save(&self, summary: &Summary, ending: Ending, secrets: &Secrets)
    -> Result<SavedWork>;

    /// Moves the clone to where it is kept.
    fn keep(&self, kept: &KeptCheckout) -> Result<()>;
}

#[derive(Default)]
pub struct StartingPoint {
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub methodology_digest: Option<String>,
    pub merged: Vec<SessionId>,
    pub conflicts: Vec<String>,
    /// The session's own, with word of any conflicts.
    pub wake: Option<Wake>,
}

/// The values to mask.
pub struct Secrets {
    pub values: Vec<NamedSecret>,
    /// Whether those that the session was given are certainly among them.
    pub masking: Masking,
}

/// All of its text is masked.
pub struct SavedWork {
    /// With the built-in agent's own reason, if it has given one.
    pub ending: Ending,
    pub answer: Option<String>,
    pub proposal: Option<Proposal>,
    pub changes: Changes,
    pub masking: Masking,
    pub left_out: LeftOut,
}

/// The session's way to the network and to its operator.
#[async_trait]
pub trait Network: Send + Sync {
    /// Takes the brokered credentials' values, if they have just been read.
    fn set_brokered(&self, values: Vec<NamedSecret>);

    /// Reads those that have no value yet, as after a restart.
    async fn read_brokered(&self);

    /// Every value that they have had.
    fn brokered(&self) -> Vec<NamedSecret>;

    /// Where init is to listen, unless the session has no gateway.
    fn relays(&self) -> Option<Relays>;

    /// `held` are the credentials whose values the session has.
    fn serve(&mut self, incoming: Incoming, held: &[NamedSecret]);

    fn is_serving(&self) -> bool;

    /// The reason, once the session must be stopped for its budget.
    fn over_budget(&self) -> Option<Ending>;

    /// The remote has served a set-up that began at `asked`.
    fn remote_answered(&self, asked: Timestamp);

    /// How a set-up ends that got no answer from its remote, unless it is simply to fail.
    fn after_absent_remote(&self, cause: String) -> Option<Ending>;

    /// How a finished job ends instead, if the refusal of its last model call decides that.
    fn after_last_call(&self, job: &Finished) -> Option<Ending>;

    /// Returns once the session is over its budget or a quota, or has been idle for too long.
    fn halted(&self) -> BoxFuture<'static, Ending>;

    /// Ends every connection, and returns what has passed in all.
    async fn close(&mut self) -> Activity;
}

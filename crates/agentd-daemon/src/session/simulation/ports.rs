//! The daemon's side of a session, in memory.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Profile;
use agentd_core::job_log::{JobEvent, JobLog, Logged};
use agentd_core::lifecycle::{self, Phase};
use agentd_core::names::SessionId;
use agentd_core::network::Relays;
use agentd_core::outcome::Ending;
use agentd_core::output::Chunk;
use agentd_core::report::{Finished, Step};
use agentd_core::secret::NamedSecret;
use agentd_core::summary::{Activity, KeptCheckout, OutputSize, Seal, Summary};
use agentd_core::units::Timestamp;
use agentd_engine::{Incoming, VolumeMount};
use anyhow::Result;
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, pending};

use super::engine::MemoryEngine;
use super::world::{State, World};
use crate::clock::now;
use crate::live::InheritedSecrets;
use crate::session::ports::{
    Bookkeeper, Capacity, Factory, Network, Owner, Ports, Recorder, SavedWork, Secrets,
    StartingPoint, Workspace,
};
use crate::store::ledger::Entry;

pub const CLONE: &str = "a clone";

pub fn ports(world: &Arc<World>) -> Ports {
    let daemon = Arc::new(MemoryDaemon(Arc::clone(world)));
    Ports {
        engine: Arc::new(MemoryEngine(Arc::clone(world))),
        bookkeeper: daemon.clone(),
        capacity: daemon.clone(),
        factory: daemon,
    }
}

#[derive(Clone)]
struct MemoryDaemon(Arc<World>);

#[async_trait]
impl Bookkeeper for MemoryDaemon {
    async fn store(&self, entry: &Entry) -> Result<()> {
        let store = |state: &mut State| {
            assert_ne!(state.ledger.phase, Phase::Sealed, "a sealed session was opened again");
            state.ledger = entry.clone();
        };
        self.0.slow_step("store the phase", store).await
    }

    fn unfinished(&self, _: SessionId) -> Option<Entry> {
        let entry = self.0.state().ledger.clone();
        (entry.phase != Phase::Sealed).then_some(entry)
    }

    async fn conclude(&self, sealed: Entry) -> Result<Option<Entry>> {
        let conclude = |state: &mut State| {
            // A repeat after a lost answer must be the very same entry.
            if state.ledger.phase != Phase::Sealed || state.ledger.summary != sealed.summary {
                state.conclusions += 1;
            }
            state.ledger = sealed;
            None
        };
        self.0.slow_step("conclude", conclude).await
    }

    fn note_duration(&self, _: lifecycle::State, _: Duration) {}
}

#[async_trait]
impl Capacity for MemoryDaemon {
    fn check_disks(&self) -> Result<()> {
        Ok(())
    }

    fn use_reserve(&self) {}

    async fn empty_trash(&self) {}

    async fn find_disk_fillers(&self) {}

    fn has_containers(&self) -> bool {
        false
    }
}

impl Factory for MemoryDaemon {
    fn files(&self, _: Owner<'_>) -> (Box<dyn Recorder>, Box<dyn Workspace>) {
        (Box::new(self.clone()), Box::new(self.clone()))
    }

    fn network(&self, _: Owner<'_>) -> Box<dyn Network> {
        Box::new(NoTraffic { is_serving: false })
    }
}

#[async_trait]
impl Recorder for MemoryDaemon {
    async fn open(&mut self, _: &Summary) -> Result<()> {
        self.0.slow_step("open the record", |_| ()).await
    }

    fn update(&self, _: &Summary) -> Result<()> {
        self.0.step("update the record", |state| _ = state.record.writable())
    }

    fn note(&self, _: &str, _: serde_json::Value) {
        let _ = self.0.step("note an event", |state| _ = state.record.writable());
    }

    fn log(&self, event: &JobEvent) -> Result<()> {
        let line = Logged { timestamp: now(), event: event.clone() };
        self.0.step("log an event", |state| state.record.writable().events.push(line))
    }

    fn job_log(&self) -> Result<JobLog> {
        self.0.step("read the events", |state| state.record.events.iter().cloned().collect())
    }

    fn output_end(&mut self) -> Result<u64> {
        self.0.step("open the output", |state| state.record.output.len() as u64)
    }

    fn append(&mut self, chunk: &Chunk) -> Result<()> {
        self.0.step("store output", |state| {
            let output = &mut state.record.writable().output;
            assert!(chunk.position <= output.len() as u64, "some output was skipped");
            if let Some(new) = chunk.from(output.len() as u64) {
                output.extend(new.bytes);
            }
        })
    }

    fn show_output(&mut self, _: &Summary) -> Result<()> {
        Ok(())
    }

    async fn finish_output(&mut self, _: &Summary) -> Result<OutputSize> {
        let size = |state: &mut State| OutputSize {
            bytes: state.record.writable().output.len() as u64,
            omitted_bytes: 0,
        };
        self.0.slow_step("finish the output", size).await
    }

    async fn sum(&mut self) -> Result<()> {
        self.0.slow_step("sum", |state| state.record.is_summed = true).await
    }

    async fn seal(&mut self, mut summary: Summary) -> Result<Summary> {
        let seal = |state: &mut State| {
            assert!(state.record.is_summed, "the record was sealed without its sums");
            assert!(
                state.container.is_none(),
                "the record was sealed before the container was gone"
            );
            let seal =
                Seal { sequence: 1, sha256sums_digest: String::new(), previous_seal_digest: None };
            summary.seal = Some(seal);
            let first = state.record.sealed.get_or_insert_with(|| summary.clone());
            assert_eq!(*first, summary, "the record was sealed again with another result");
            summary
        };
        self.0.slow_step("seal", seal).await
    }
}

#[async_trait]
impl Workspace for MemoryDaemon {
    async fn reset(&mut self) -> Result<()> {
        self.0.slow_step("reset the workspace", |state| state.clone = None).await
    }

    async fn claim(&mut self, _: &Summary, _: &Profile) -> Result<Vec<VolumeMount>> {
        self.0.slow_step("claim folders", |_| Vec::new()).await
    }

    async fn fill(
        &mut self,
        summary: &Summary,
        _: &Profile,
        _: Option<(u32, u32)>,
    ) -> Result<StartingPoint> {
        self.0.slow_step("check out", |state| state.clone = Some(CLONE.into())).await?;
        Ok(StartingPoint { wake: summary.task.wake.clone(), ..StartingPoint::default() })
    }

    async fn reach_boundary(&self, _: &Summary, next: Step) -> Result<()> {
        let duration = self.0.state().boundary_duration;
        tokio::time::sleep(duration).await;

        let reach = |state: &mut State| {
            assert!(!state.steps_begun.contains(&next), "{next} had begun before its boundary");
            state.boundaries.push(next);
        };
        self.0.slow_step("reach a boundary", reach).await
    }

    async fn inherited_secrets(&self, _: &Summary) -> Result<InheritedSecrets> {
        Ok(InheritedSecrets::default())
    }

    async fn save(
        &self,
        summary: &Summary,
        ending: Ending,
        secrets: &Secrets,
    ) -> Result<SavedWork> {
        let save = |state: &mut State| {
            let record = state.record.writable();
            record.masked = secrets.values.clone();
            if summary.was_prepared() {
                record.work = state.clone.clone();
            }
        };
        self.0.slow_step("save", save).await?;
        let (changes, left_out) = Default::default();
        Ok(SavedWork {
            ending,
            answer: None,
            proposal: None,
            changes,
            masking: secrets.masking,
            left_out,
        })
    }

    fn keep(&self, _: &KeptCheckout) -> Result<()> {
        unreachable!("every save here is whole")
    }
}

struct NoTraffic {
    is_serving: bool,
}

#[async_trait]
impl Network for NoTraffic {
    fn set_brokered(&self, _: Vec<NamedSecret>) {}

    async fn read_brokered(&self) {}

    fn brokered(&self) -> Vec<NamedSecret> {
        Vec::new()
    }

    fn relays(&self) -> Option<Relays> {
        None
    }

    fn serve(&mut self, _: Incoming, _: &[NamedSecret]) {
        self.is_serving = true;
    }

    fn is_serving(&self) -> bool {
        self.is_serving
    }

    fn over_budget(&self) -> Option<Ending> {
        None
    }

    fn remote_answered(&self, _: Timestamp) {}

    fn after_absent_remote(&self, _: String) -> Option<Ending> {
        None
    }

    fn after_last_call(&self, _: &Finished) -> Option<Ending> {
        None
    }

    fn halted(&self) -> BoxFuture<'static, Ending> {
        pending().boxed()
    }

    async fn close(&mut self) -> Activity {
        Activity::default()
    }
}

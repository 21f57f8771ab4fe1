//! Looks at the disks while sessions run, and stops those that are filling one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentd_core::disk::Gauge;
use agentd_core::lifecycle::State;
use agentd_core::names::SessionId;
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_engine::podman::Podman;
use agentd_host::blocking;
use futures_util::future::join_all;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::reserves::Reserves;
use super::usage::Disk;
use crate::config::CurrentConfig;
use crate::live::LiveSessions;
use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

/// A Podman that hangs must not keep the other measurements from counting.
const PODMAN_PATIENCE: Duration = Duration::from_secs(10);

pub struct DiskWatch {
    pub config: CurrentConfig,
    pub state: StateDir,
    pub records: Arc<Records>,
    pub ledger: Ledger,
    pub live: Arc<LiveSessions>,
    pub reserves: Arc<Reserves>,
    /// The one engine whose containers take this machine's disks.
    pub podman: Arc<Podman>,
    /// One for each device.
    pub gauges: Mutex<HashMap<u64, Gauge>>,
}

impl DiskWatch {
    /// `running` is the number of sessions that run.
    pub async fn run(self: Arc<Self>, mut running: watch::Receiver<usize>) {
        while running.wait_for(|count| *count > 0).await.is_ok() {
            // This takes back a reserve that was given up, once there is room.
            let _ = self.reserves.check_room();
            sleep(self.look().await).await;
            if *running.borrow() == 0 {
                self.gauges.lock().await.clear();
            }
        }
    }

    /// Returns how soon to look again.
    pub async fn look(&self) -> Duration {
        let mut gauges = self.gauges.lock().await;
        let own = [self.state.root(), self.records.root.path()];
        let disks = Disk::holding(own.into_iter().chain(self.podman.store_folder()));
        for disk in &disks {
            let gauge = gauges.entry(disk.device).or_default();
            if gauge.has_dropped(disk.space) {
                self.stop_those_who_fill(disk, gauge).await;
            }
        }
        let soonest = disks.iter().map(|disk| disk.space.time_to_next_look()).min();
        soonest.unwrap_or(Duration::from_secs(1))
    }

    async fn stop_those_who_fill(&self, disk: &Disk, gauge: &mut Gauge) {
        let mut sessions = self.ledger.started();
        sessions.retain(|entry| [State::Running, State::Stopping].contains(&entry.phase.state()));
        let measured =
            join_all(sessions.iter().map(|entry| self.measure(&entry.summary, disk))).await;

        // They have written on meanwhile.
        let space = Disk::of(&disk.folder).map_or(disk.space, |now| now.space);
        for id in gauge.blame(space, &measured) {
            if let Some(live) = self.live.get(id) {
                live.blame_for_disk(&disk.folder);
            }
        }
    }

    /// The bytes that the session has written to `disk`.
    async fn measure(&self, summary: &Summary, disk: &Disk) -> (SessionId, u64) {
        let id = summary.session_id;
        let mut folders = self.writable_folders(summary);
        folders.retain(|folder| disk.holds(folder));
        let since = summary.start_timestamp.unwrap_or(summary.queued_timestamp);
        let bytes_per_file = disk.bytes_per_file;
        let in_folders = blocking(move || {
            folders.iter().map(|folder| written_since(folder, since, bytes_per_file)).sum::<u64>()
        });
        let in_container = async {
            if !self.podman.store_folder().is_some_and(|store| disk.holds(store)) {
                return Some(0);
            }
            timeout(PODMAN_PATIENCE, self.podman.bytes_written(id)).await.ok()?.ok()
        };
        let (in_folders, in_container) = tokio::join!(in_folders, in_container);
        (id, in_folders + in_container.unwrap_or(0))
    }

    fn writable_folders(&self, summary: &Summary) -> Vec<PathBuf> {
        let mut folders = vec![
            self.state.session(summary.session_id).workspace().repo(),
            self.records.of(summary).path().into(),
        ];
        if let Ok(profile) = self.config.get().profile(summary.profile.as_str()) {
            let writable = profile.mounts.iter().filter(|mount| !mount.read_only);
            folders.extend(writable.map(|mount| mount.source.clone()));
        }
        folders
    }
}

/// The session is changing the tree, so whatever cannot be read is passed over.
fn written_since(folder: &Path, since: Timestamp, bytes_per_file: f64) -> u64 {
    // A file's time comes from a coarser clock.
    let earliest = since.utc().timestamp() - 1;
    let (mut bytes, mut files) = (0, 0.0);
    for entry in WalkDir::new(folder).same_file_system(true).into_iter().flatten() {
        if let Ok(metadata) = entry.metadata()
            && metadata.ctime() >= earliest
        {
            bytes += metadata.blocks() * 512;
            files += 1.0;
        }
    }
    bytes.max((files * bytes_per_file) as u64)
}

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
use agentd_host::blocking;
use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::Disk;
use crate::{Daemon, session};

/// A Podman that hangs must not keep the other measurements from counting.
const PODMAN_PATIENCE: Duration = Duration::from_secs(10);

/// A gauge for each device.
#[derive(Default)]
pub struct Watch(Mutex<HashMap<u64, Gauge>>);

pub async fn run(daemon: Arc<Daemon>) {
    loop {
        daemon.board.busy().await;
        // This takes back a reserve that was given up, once there is room.
        let _ = daemon.reserves.check_room();
        sleep(daemon.look_at_disks().await).await;
        if daemon.board.is_idle() {
            daemon.disk_watch.0.lock().await.clear();
        }
    }
}

impl Daemon {
    /// Returns how soon to look again.
    pub(crate) async fn look_at_disks(&self) -> Duration {
        let mut gauges = self.disk_watch.0.lock().await;
        let own = [self.state.root(), self.audit.path()];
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
            if let Some(live) = self.board.live(id) {
                live.fills_disk.send_replace(Some(disk.folder.clone()));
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
            let name = session::container_name(id);
            timeout(PODMAN_PATIENCE, self.podman.bytes_written(&name)).await.ok()?.ok()
        };
        let (in_folders, in_container) = tokio::join!(in_folders, in_container);
        (id, in_folders + in_container.unwrap_or(0))
    }

    fn writable_folders(&self, summary: &Summary) -> Vec<PathBuf> {
        let mut folders = vec![
            self.state.session(summary.session_id).workspace().repo(),
            self.record_of(summary).path().into(),
        ];
        if let Ok(profile) = self.config().profile(summary.profile.as_str()) {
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

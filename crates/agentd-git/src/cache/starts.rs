//! The commits that runs have started from so lately that no record may name them yet.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Longer than a set-up can take. By then the ledger knows what a session started from.
const RECENT: Duration = Duration::from_secs(3 * 3600);

#[derive(PartialEq, Eq, Hash)]
struct Start {
    folder: PathBuf,
    commit: String,
}

#[derive(Default)]
pub struct RecentStarts(Mutex<HashMap<Start, Instant>>);

impl RecentStarts {
    pub fn note(&self, folder: &Path, commit: &str) {
        let mut starts = self.0.lock().unwrap();
        starts.retain(|_, time| time.elapsed() < RECENT);
        starts.insert(Start { folder: folder.into(), commit: commit.into() }, Instant::now());
    }

    pub fn commits_in(&self, folder: &Path) -> HashSet<String> {
        let starts = self.0.lock().unwrap();
        starts
            .iter()
            .filter(|(start, time)| start.folder == folder && time.elapsed() < RECENT)
            .map(|(start, _)| start.commit.clone())
            .collect()
    }
}

//! A mirror and spare checkouts for each profile and address.
//!
//! ```text
//! PROFILE-DIGEST/
//!     mirror/
//!     spares-BOOT/   checkouts that wait for a run
//!     draft-ID/      a spare that is being made, or a scratch repository
//! ```

mod entry;
mod folder;
mod lease;
mod spares;
mod starts;
mod upkeep;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agentd_core::names::ProfileName;
use agentd_core::text::short_digest;
use agentd_host::file;
use anyhow::Result;

use crate::remote::Remote;
use entry::Entries;
pub(crate) use folder::{folder_name, mirror_in};
pub use lease::{CheckedOut, Checkout, Lease, SpareOrder};
pub use upkeep::Upkeep;

pub struct Cache {
    root: PathBuf,
    entries: Entries,
}

impl Cache {
    pub fn open(root: PathBuf) -> Result<Self> {
        file::create_private_folder(&root)?;

        // A spare is not synced to disk, so one from before a reboot cannot be trusted.
        let boot = fs::read("/proc/sys/kernel/random/boot_id")?;
        let spares_name = format!("spares-{}", short_digest(&boot));
        Ok(Self { root, entries: Entries::new(spares_name) })
    }

    pub fn lease(&self, profile: &ProfileName, remote: Remote) -> Result<Lease> {
        let folder = self.root.join(folder_name(profile, &remote.url));
        let entry = self.entries.get(&folder);

        file::create_private_folder(&folder)?;
        // The folder's time says when a run last used it.
        File::open(&folder)?.set_modified(SystemTime::now())?;
        Ok(Lease::new(entry, profile.clone(), remote))
    }

    /// Moves the spares that are over the bounds, and what an interrupted daemon left, into the
    /// folder `trash`. [`Self::finish_trim`] sees to the mirrors.
    pub fn trim(&self, trash: &Path) -> io::Result<Upkeep> {
        Upkeep::begin(&self.root, &self.entries, trash)
    }

    /// Call this once `upkeep` has been shown every session.
    pub async fn finish_trim(&self, upkeep: Upkeep, trash: &Path) -> Result<()> {
        upkeep.finish(&self.entries, trash).await
    }

    /// Waits for the spares that are half made. No more are begun.
    pub async fn close(&self) {
        self.entries.stop_restocking().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_takes_the_unused_and_the_half_made_but_nothing_in_use() {
        let scratch = tempfile::tempdir().unwrap();
        let cache = Cache::open(scratch.path().join("cache")).unwrap();
        let lease = |name: &str| {
            let remote = Remote { url: "/srv/a".to_owned().try_into().unwrap(), token: None };
            let profile = name.parse().unwrap();
            let folder = cache.root.join(folder_name(&profile, &remote.url));
            let lease = cache.lease(&profile, remote).unwrap();
            for part in ["mirror", "draft-1", "spare-of-another-boot"] {
                fs::create_dir(folder.join(part)).unwrap();
            }
            (folder, lease)
        };
        let (old, _) = lease("old");
        let (recent, _) = lease("recent");
        let (busy, _held) = lease("busy");
        for folder in [&old, &busy] {
            let long_ago = SystemTime::now() - upkeep::MAX_UNUSED * 2;
            fs::File::open(folder).unwrap().set_modified(long_ago).unwrap();
        }

        let upkeep = cache.trim(scratch.path()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(cache.finish_trim(upkeep, scratch.path())).unwrap();

        let parts = |folder: &Path| fs::read_dir(folder).map(Iterator::count).ok();
        assert_eq!(parts(&old), None, "the unused folder is gone");
        assert_eq!(parts(&recent), Some(1), "only the mirror stays");
        assert_eq!(parts(&busy), Some(3), "a folder in use is left alone");
    }
}

//! How full a disk is. `agentd_core::disk` has the rules.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentd_core::disk::Space;
use nix::sys::statvfs::statvfs;

/// A file system, as it is at one moment.
pub struct Disk {
    /// One of its folders, by which people know it.
    pub folder: PathBuf,
    pub device: u64,
    pub space: Space,
    /// A disk also fills up by its number of files, so each counts as its share of the size.
    pub bytes_per_file: f64,
}

impl Disk {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let status = statvfs(folder)?;
        let size = status.blocks().saturating_mul(status.fragment_size());
        let mut free = status.blocks_available().saturating_mul(status.fragment_size());
        let mut bytes_per_file = 0.0;
        // Some file systems have no such limit.
        if status.files() > 0 {
            bytes_per_file = size as f64 / status.files() as f64;
            free = free.min((status.files_available() as f64 * bytes_per_file) as u64);
        }
        let device = folder.metadata()?.dev();
        Ok(Self { folder: folder.into(), device, space: Space { size, free }, bytes_per_file })
    }

    /// Each only once, and none that does not tell its size.
    pub fn holding<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Vec<Self> {
        let mut disks: Vec<Self> = Vec::new();
        for disk in folders.into_iter().flat_map(Self::of) {
            if disk.space.size > 0 && disks.iter().all(|known| known.device != disk.device) {
                disks.push(disk);
            }
        }
        disks
    }

    pub fn holds(&self, folder: &Path) -> bool {
        folder.metadata().is_ok_and(|metadata| metadata.dev() == self.device)
    }
}

//! Space that is set aside on the disks of the state folder and the audit root, so that sessions
//! can be sealed, records pruned and the daemon started when something has filled the rest.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use agentd_config::DaemonConfig;
use agentd_core::units::show_size;
use anyhow::{Result, ensure};

use super::usage::Disk;

/// No profile can have this name.
const FILE: &str = ".reserve";

pub struct Reserves {
    folders: [PathBuf; 2],
}

impl Reserves {
    pub fn of(config: &DaemonConfig) -> Self {
        Self { folders: [config.state_dir.clone(), config.audit_root.clone()] }
    }

    /// Sets aside what is missing. Fails unless there is as much room again, for new work.
    pub fn check_room(&self) -> Result<()> {
        for disk in self.disks() {
            let (needed, free) = (disk.space.reserve(), disk.space.free);
            let is_held = disk.folder.join(FILE).exists();
            ensure!(
                free >= if is_held { needed } else { 2 * needed },
                "the disk of {} is full ({} free); free some space, for instance with agentd audit \
                 prune",
                disk.folder.display(),
                show_size(free)
            );
            // Without a reserve, work can still go on.
            if !is_held && set_aside(&disk).is_err() {
                give_up(&disk);
            }
        }
        Ok(())
    }

    /// Gives up the reserve of each disk that is full.
    pub fn make_room(&self) {
        for disk in self.disks() {
            if disk.space.free < disk.space.reserve() {
                give_up(&disk);
            }
        }
    }

    pub fn is_any_disk_low(&self) -> bool {
        self.disks().iter().any(|disk| disk.space.is_low())
    }

    fn disks(&self) -> Vec<Disk> {
        Disk::holding(self.folders.iter().map(PathBuf::as_path))
    }
}

fn set_aside(disk: &Disk) -> io::Result<()> {
    let file = File::create(disk.folder.join(FILE))?;
    Ok(nix::fcntl::posix_fallocate(file, 0, disk.space.reserve() as i64)?)
}

fn give_up(disk: &Disk) {
    let _ = fs::remove_file(disk.folder.join(FILE));
}

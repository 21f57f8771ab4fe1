//! How busy the session's processes are.
//!
//! This reads `/proc`, because a rootless container may share its cgroup with others, or see none.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use agentd_core::clock::Load;
use nix::libc::ESRCH;

/// The unit of `/proc`, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

/// A session that keeps init from looking counts as active.
pub fn measure() -> Load {
    sum_processes().unwrap_or(Load { cpu: Duration::ZERO, is_active: true })
}

fn sum_processes() -> io::Result<Load> {
    let mut load = Load::default();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };

        match add_process(&mut load, pid, &entry.path()) {
            Err(error) if has_ended(&error) => load.is_active = true,
            added => added?,
        }
    }
    Ok(load)
}

fn has_ended(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(ESRCH)
}

fn add_process(load: &mut Load, pid: u32, folder: &Path) -> io::Result<()> {
    let process = Stat::read(folder)?;
    load.cpu += process.reaped_cpu;
    if pid == std::process::id() {
        return Ok(());
    }
    load.cpu += process.cpu;
    load.is_active |= process.is_active;

    // A process has the times of all its threads, but the state of only the first.
    if process.threads > 1 && !load.is_active {
        for thread in fs::read_dir(folder.join("task"))? {
            load.is_active |= Stat::read(&thread?.path())?.is_active;
        }
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
struct Stat {
    is_active: bool,
    cpu: Duration,
    /// Of the children that it has waited for.
    reaped_cpu: Duration,
    threads: u32,
}

impl Stat {
    fn read(folder: &Path) -> io::Result<Self> {
        let line = fs::read(folder.join("stat"))?;
        Self::parse(&String::from_utf8_lossy(&line)).ok_or(ErrorKind::InvalidData.into())
    }

    fn parse(line: &str) -> Option<Self> {
        // The second field is a name that the process chooses.
        let (_, rest) = line.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // By the numbers of proc_pid_stat(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u32>().ok();

        Some(Self {
            is_active: matches!(fields[0], "R" | "D"),
            cpu: TICK * number(14)? + TICK * number(15)?,
            reaped_cpu: TICK * number(16)? + TICK * number(17)?,
            threads: number(20)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_hide_behind_its_name() {
        let line = "7 (a) S 0 0) R 1 7 7 0 -1 4194304 90 0 0 0 120 30 4 1 20 0 3 0 555 8000 200\n";
        let cpu = Duration::from_millis(1500);
        let reaped_cpu = Duration::from_millis(50);

        assert_eq!(Stat::parse(line), Some(Stat { is_active: true, cpu, reaped_cpu, threads: 3 }));
    }

    #[test]
    fn the_kernel_calls_the_reading_thread_active() {
        assert!(Stat::read(Path::new("/proc/thread-self")).unwrap().is_active);
    }
}

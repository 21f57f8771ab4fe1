//! Running out of memory or of processes: who goes first, and noticing that it happened.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};

use agentd_core::report::Shortage;

const OWN_SCORE: &str = "/proc/self/oom_score_adj";
const HIGHEST_SCORE: i32 = 1000;

/// cgroup v1 writes "no limit" as a number above this.
const LARGEST_LIMIT: u64 = 1 << 62;

/// Init's `oom_score_adj`. When memory runs out, the kernel kills where that is highest.
pub struct OomScore {
    file: File,
    lowest: i32,
}

impl OomScore {
    /// Makes init the last to be killed. Call this while init may still open its own files in `/proc`.
    pub fn lower() -> io::Result<Self> {
        let file = File::options().write(true).open(OWN_SCORE)?;
        let inherited = fs::read_to_string(OWN_SCORE)?.trim().parse().map_err(io::Error::other)?;

        // systemd raises a user's services, and no file says how far they may come down again.
        let mut candidates = (0..inherited).step_by(100);
        let lowest =
            candidates.find(|score| write_score(&file, *score).is_ok()).unwrap_or(inherited);
        Ok(Self { file, lowest })
    }

    /// Starts a process that is the first to be killed, as are all that it starts.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        // It inherits the score. To set its own, it would have to open a copy of init to the session.
        write_score(&self.file, HIGHEST_SCORE)?;
        let child = command.spawn();
        // Init had this score a moment ago, and the child must be reported in any case.
        let _ = write_score(&self.file, self.lowest);
        child
    }
}

fn write_score(file: &File, score: i32) -> io::Result<()> {
    file.write_all_at(score.to_string().as_bytes(), 0)
}

/// What the container's cgroup has counted so far, in either version of cgroups.
pub struct Counts {
    killed: Option<u64>,
    refused_processes: Option<u64>,
}

impl Counts {
    pub fn now() -> Self {
        let memory = read("memory.events", "memory/memory.oom_control");
        let processes = read("pids.events", "pids/pids.events");
        Self { killed: counter(&memory, "oom_kill"), refused_processes: counter(&processes, "max") }
    }

    /// What the session has run out of since these were taken.
    pub fn shortage_since(&self) -> Option<Shortage> {
        let now = Self::now();

        if now.killed > self.killed {
            let limit = number("memory.max", "memory/memory.limit_in_bytes");
            let peak = number("memory.peak", "memory/memory.max_usage_in_bytes");
            return Some(cause_of_kill(limit, peak));
        }
        if now.refused_processes > self.refused_processes {
            return number("pids.max", "pids/pids.max").map(Shortage::ProcessLimit);
        }
        None
    }
}

/// Empty if the container has no such controller.
fn read(in_v2: &str, in_v1: &str) -> String {
    let read = |name| fs::read_to_string(format!("/sys/fs/cgroup/{name}"));
    read(in_v2).or_else(|_| read(in_v1)).unwrap_or_default()
}

fn counter(file: &str, name: &str) -> Option<u64> {
    file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn number(in_v2: &str, in_v1: &str) -> Option<u64> {
    read(in_v2, in_v1).trim().parse().ok()
}

/// The kernel counts a limit's hits on the cgroup that is full, and with crun that is the one above the
/// container's, out of sight. So this goes by how near the session came. Older kernels keep no peak.
fn cause_of_kill(limit: Option<u64>, peak: Option<u64>) -> Shortage {
    match limit {
        Some(limit @ ..LARGEST_LIMIT) if peak.is_none_or(|peak| peak >= limit / 4 * 3) => {
            Shortage::MemoryLimit(limit)
        }
        _ => Shortage::MachineMemory,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_not_taken_for_one_whose_name_is_longer() {
        let version_1 = "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n";
        assert_eq!(counter(version_1, "oom_kill"), Some(3));
    }

    #[test]
    fn a_kill_is_put_down_to_the_limit_only_if_the_session_came_near_it() {
        assert_eq!(cause_of_kill(Some(1000), Some(990)), Shortage::MemoryLimit(1000));
        assert_eq!(cause_of_kill(Some(1000), None), Shortage::MemoryLimit(1000));
        assert_eq!(cause_of_kill(Some(1000), Some(400)), Shortage::MachineMemory);
        assert_eq!(cause_of_kill(None, Some(990)), Shortage::MachineMemory);
        assert_eq!(cause_of_kill(Some(i64::MAX as u64), None), Shortage::MachineMemory);
    }
}

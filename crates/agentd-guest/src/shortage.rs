//! Running out of memory or of processes: who goes first, and noticing that it happened.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};

use agentd_core::link::Shortage;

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
        let mut wishes = (0..inherited).step_by(100);
        let lowest = wishes.find(|score| write_score(&file, *score).is_ok()).unwrap_or(inherited);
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
    /// Only cgroup v2 has this.
    at_memory_limit: Option<u64>,
    refused_processes: Option<u64>,
}

impl Counts {
    pub fn now() -> Self {
        let memory = read("memory.events", "memory/memory.oom_control");
        let processes = read("pids.events", "pids/pids.events");
        Self {
            killed: counter(&memory, "oom_kill"),
            at_memory_limit: counter(&memory, "oom"),
            refused_processes: counter(&processes, "max"),
        }
    }

    /// What the session has run out of since these were taken.
    pub fn shortage_since(&self) -> Option<Shortage> {
        let now = Self::now();

        if now.killed > self.killed {
            let was_under_limit =
                now.at_memory_limit.is_some() && now.at_memory_limit == self.at_memory_limit;
            return Some(match limit("memory.max", "memory/memory.limit_in_bytes") {
                Some(bytes) if !was_under_limit => Shortage::MemoryLimit(bytes),
                _ => Shortage::MachineMemory,
            });
        }
        if now.refused_processes > self.refused_processes {
            return limit("pids.max", "pids/pids.max").map(Shortage::ProcessLimit);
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

fn limit(in_v2: &str, in_v1: &str) -> Option<u64> {
    read(in_v2, in_v1).trim().parse().ok().filter(|limit| *limit < LARGEST_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_not_taken_for_one_whose_name_is_longer() {
        let version_1 = "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n";
        assert_eq!(counter(version_1, "oom_kill"), Some(3));
        assert_eq!(counter(version_1, "oom"), None);
    }
}

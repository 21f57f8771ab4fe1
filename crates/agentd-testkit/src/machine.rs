//! What the tests find on the machine.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The checkout, or the copy of it that an unprivileged test user can read.
pub fn project() -> PathBuf {
    std::env::var_os("AGENTD_TEST_PROJECT")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), PathBuf::from)
}

/// The agentd that was built with the tests.
pub fn executable() -> PathBuf {
    // Cargo and scripts/runner both put tests and benchmarks somewhere below the executable's folder.
    let test = std::env::current_exe().unwrap();
    let mut places = test.ancestors().map(|folder| folder.join("agentd"));
    places.find(|path| path.is_file()).expect("agentd is built with the tests")
}

/// It is below those that the kernel hands out, so no other server gets it before it is used.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + (std::process::id() * 101 + TRIED.fetch_add(1, Relaxed)) % 12_000;
    let mut ports = std::iter::repeat_with(next).take(1000).map(|port| port as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A field of the process's `/proc/PID/status`, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

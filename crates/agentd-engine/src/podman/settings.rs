//! What the engine takes from the config.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use agentd_config::{Config, PodmanSockets};
use agentd_core::names::VariableName;
use agentd_core::text::short_digest;

use super::guest::Guest;

pub struct Settings {
    pub sockets: PodmanSockets,
    /// Marks the containers of one daemon, across its restarts.
    pub owner: String,
    /// Kept from a service that agentd starts.
    pub secret_variables: Vec<VariableName>,
    pub guest: Guest,
    /// Where to keep the sessions' filter of system calls.
    pub seccomp_copy: PathBuf,
    /// It has a folder for each session, named by its id, where init's sockets are kept.
    pub sessions: PathBuf,
}

impl Settings {
    pub fn new(config: &Config, guest: Guest, sessions: PathBuf) -> Self {
        let state_dir = &config.daemon.state_dir;
        let real_state_dir = state_dir.canonicalize().unwrap_or_else(|_| state_dir.clone());
        Self {
            sockets: config.daemon.podman.clone(),
            owner: short_digest(real_state_dir.as_os_str().as_bytes()),
            secret_variables: config.secret_variables().cloned().collect(),
            guest,
            seccomp_copy: state_dir.join("seccomp.json"),
            sessions,
        }
    }
}

//! The container engine. This is the only code that knows Podman, and it uses the REST API.

mod access;
mod client;
mod containers;
mod diagnosis;
pub mod guest;
mod ids;
mod images;
mod seccomp;
mod service;
mod spec;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::PodmanSockets;
use agentd_core::names::{ImageName, VariableName};
use tokio::sync::{Mutex, OnceCell, RwLock};

pub use access::{finish_mounts, open_mounts};
pub use client::Restarted;
pub use diagnosis::{Finding, Verdict, is_crowded, is_lingering};
pub use ids::owner_of_files;

pub struct Settings {
    pub sockets: PodmanSockets,
    /// Marks the containers of one daemon, across its restarts.
    pub owner: String,
    /// Kept from a service that agentd starts.
    pub secret_variables: Vec<VariableName>,
    /// The folder to mount at `container::GUEST`.
    pub guest_folder: PathBuf,
    /// The words that start init from there.
    pub init_command: Vec<String>,
    /// Where to keep the sessions' filter of system calls.
    pub seccomp_copy: PathBuf,
}

pub struct Podman {
    settings: Settings,
    service: Mutex<Option<service::Service>>,
    info: OnceCell<diagnosis::Info>,
    images: std::sync::Mutex<HashMap<ImageName, Arc<Mutex<images::Warmth>>>>,
    /// Podman 4.3 fails `keep-id` creates that overlap.
    creating: Mutex<()>,
    /// Shared while a probe container exists, so that none is swept away or left behind.
    probing: RwLock<()>,
}

impl Podman {
    /// Connects on first use.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            service: Mutex::default(),
            info: OnceCell::new(),
            images: Default::default(),
            creating: Mutex::default(),
            probing: RwLock::default(),
        }
    }
}

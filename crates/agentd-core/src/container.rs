//! A session's container, described without naming an engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::ProfileName;

pub const RESERVED: &str = "/agentd";
pub const METHODOLOGY: &str = "/agentd/methodology";
pub const INPUT: &str = "/agentd/input";
/// agentd's own executable and its libraries.
pub const GUEST: &str = "/agentd/guest";
/// Where init creates its socket. The daemon moves the socket away before the job starts.
pub const LINK: &str = "/agentd/link";

/// In the guest folder: the gateway's certificate, and any that the daemon was told to trust.
pub const TRUST_FILE: &str = "trust.pem";
/// Those and the image's own authorities.
pub const CA_BUNDLE: &str = "/agentd/ca-bundle.pem";

/// The session's authorities, as Java reads them.
pub const JAVA_TRUST_STORE: &str = "/agentd/ca-bundle.jks";

/// The session's own `agentd`: a `#!` line that starts the executable with this as its first
/// argument.
pub const TALK_COMMAND: &str = "/usr/local/bin/agentd";
pub const TALK_SOCKET: &str = "/agentd/talk.sock";
/// `agentd park` makes this, so that init runs no `verify` and reports the session as parked.
pub const PARK_MARKER: &str = "/agentd/link/parked";
/// In the guest folder, unless the executable is static.
pub const LOADER: &str = "ld.so";

/// The built-in agent: a `#!` line like that of `TALK_COMMAND`, in the guest folder.
pub const AGENT_COMMAND: &str = "/agentd/guest/agent";

/// The hidden command that makes agentd's executable act as init.
pub const INIT_COMMAND: &str = "guest-init";

/// It names [`WAKE_FILE`], in a session that has one.
pub const WAKE_VARIABLE: &str = "AGENTD_WAKE";
pub const CAUSE_VARIABLE: &str = "AGENTD_WAKE_CAUSE";
pub const WAKE_FILE: &str = "/agentd/wake.txt";

/// The variables that agentd sets, and that a profile therefore cannot.
pub const OWN_VARIABLES: [&str; 8] = [
    "PROFILE_NAME",
    "AGENTD_SESSION_ID",
    "AGENTD_WORK_UNIT",
    "AGENTD_REQUEST",
    "HOME",
    WAKE_VARIABLE,
    CAUSE_VARIABLE,
    PULL_BRANCH_VARIABLE,
];

/// Set if the work becomes a pull request.
pub const PULL_BRANCH_VARIABLE: &str = "AGENTD_PULL_BRANCH";

/// A script that starts agentd's executable, with the script's own path as the first argument.
pub fn launcher(needs_loader: bool) -> String {
    let loader = if needs_loader { format!("{GUEST}/{LOADER} ") } else { String::new() };
    format!("#!{loader}{GUEST}/agentd\n")
}

pub fn home(name: &ProfileName) -> PathBuf {
    Path::new("/home").join(name.as_str())
}

pub fn repo(name: &ProfileName) -> PathBuf {
    home(name).join("repo")
}

pub fn runa(name: &ProfileName) -> PathBuf {
    home(name).join(".agentd/audit/runa")
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: ProfileName,
    pub uid: u32,
    pub gid: u32,
}

/// An image that is present and ready to start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub id: String,
    pub digest: String,
    pub env: BTreeMap<String, String>,
    pub user: User,
}

/// One of a profile's `mounts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub pids: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    #[serde(flatten)]
    pub resources: Resources,
    pub output: u64,
    pub record: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { resources: Resources::default(), output: 256 << 20, record: 2 << 30 }
    }
}

impl Resources {
    /// The cgroup controllers that enforce these limits, each with its key in the config.
    pub fn controllers(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let memory = self.memory.map(|_| ("memory", "limits.memory"));
        let cpus = self.cpus.map(|_| ("cpu", "limits.cpus"));
        let pids = self.pids.map(|_| ("pids", "limits.pids"));
        [memory, cpus, pids].into_iter().flatten()
    }
}

//! The `[daemon]` table.

use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_core::text::short_digest;
use agentd_core::units::parse_duration;
use url::Url;

use crate::host::Host;
use crate::reader::{Problem, Table, read_document, whole_number};

/// The size of `sun_path`, less its terminator.
const MAX_SOCKET_PATH_BYTES: usize = 107;

#[derive(Clone, Debug)]
pub struct DaemonConfig {
    pub socket_path: PathBuf,
    /// `None` is `agentd.pid` beside the socket.
    pub pid_file: Option<PathBuf>,
    pub audit_root: PathBuf,
    pub state_dir: PathBuf,
    pub podman: PodmanSockets,
    pub max_sessions: usize,
    pub keep_records: Option<Duration>,
    pub listen: Option<SocketAddr>,
    pub public_url: Option<Url>,
}

#[derive(Clone, Debug)]
pub struct PodmanSockets {
    /// If set, no other is tried.
    pub configured: Option<PathBuf>,
    /// Where `podman.socket` listens.
    pub standard: PathBuf,
    /// The folder for the socket of a service that agentd starts.
    pub own: PathBuf,
}

impl DaemonConfig {
    /// Reads `[daemon]` alone, so that clients work while a profile is broken.
    pub fn parse(text: &str, host: &Host) -> Result<Self, Vec<Problem>> {
        read_document(&without_other_tables(text), |top| {
            top.ignore_other_keys();
            Self::read(top, host)
        })
    }

    /// Takes on what can change while the daemon runs, and names the other keys that differ.
    pub fn reloaded(&self, new: &Self) -> (Self, Vec<&'static str>) {
        let keys = [
            ("socket_path", self.socket_path != new.socket_path),
            ("pid_file", self.pid_file != new.pid_file),
            ("audit_root", self.audit_root != new.audit_root),
            ("state_dir", self.state_dir != new.state_dir),
            ("podman_socket", self.podman.configured != new.podman.configured),
            ("listen", self.listen != new.listen),
            ("public_url", self.public_url != new.public_url),
        ];
        let need_restart = keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key);

        let merged =
            Self { max_sessions: new.max_sessions, keep_records: new.keep_records, ..self.clone() };
        (merged, need_restart.collect())
    }

    pub(crate) fn read(top: &mut Table, host: &Host) -> Self {
        let written = top.table("daemon", "[daemon]", |table| Self::read_table(table, host));
        written.unwrap_or_else(|| Written::default().with_defaults(host))
    }

    fn read_table(table: &mut Table, host: &Host) -> Self {
        let socket = |text: &str| host.path(text).and_then(fits_socket);
        let written = Written {
            socket_path: table.text("socket_path", socket),
            pid_file: table.text("pid_file", |text| host.path(text)),
            audit_root: table.text("audit_root", |text| host.path(text)),
            state_dir: table.text("state_dir", |text| host.path(text)),
            podman_socket: table
                .text("podman_socket", |text| socket(text.trim().trim_start_matches("unix://"))),
            max_sessions: table.get("max_sessions", whole_number(1..=10_000)),
            keep_records: table.text("keep_records", parse_duration),
            listen: table.text("listen", listen),
            public_url: table.text("public_url", public_url),
        };
        if table.has("public_url") && !table.has("listen") {
            table.refuse("public_url", "this needs listen");
        }

        let daemon = written.with_defaults(host);
        if host.resolved(&daemon.state_dir) == host.resolved(&daemon.audit_root) {
            table.refuse("state_dir", "this is also the audit root; give each a folder of its own");
        }
        daemon
    }
}

/// Their lines are blanked, not dropped, to keep the line numbers. An open quote in a profile would
/// otherwise swallow a later `[daemon]`.
fn without_other_tables(text: &str) -> String {
    let mut in_other_table = false;
    let mut kept = Vec::new();
    for line in text.lines() {
        if let Some(header) = line.trim_start().strip_prefix('[') {
            in_other_table = !header.trim_start().starts_with("daemon");
        }
        kept.push(if in_other_table { "" } else { line });
    }
    kept.join("\n")
}

/// The table as it is written, before its defaults.
#[derive(Default)]
struct Written {
    socket_path: Option<PathBuf>,
    pid_file: Option<PathBuf>,
    audit_root: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    podman_socket: Option<PathBuf>,
    max_sessions: Option<u32>,
    keep_records: Option<Duration>,
    listen: Option<SocketAddr>,
    public_url: Option<Url>,
}

impl Written {
    fn with_defaults(self, host: &Host) -> DaemonConfig {
        let run = host.runtime_dir.join("agentd");
        let digest = |path: &Path| short_digest(host.resolved(path).as_os_str().as_bytes());
        let audit_root = self.audit_root.unwrap_or_else(|| host.state_home.join("tesserine/audit"));
        // Named after the audit root, so that two daemons never share a ledger or a chain.
        let state_dir = self
            .state_dir
            .unwrap_or_else(|| host.state_home.join("agentd").join(digest(&audit_root)));
        DaemonConfig {
            socket_path: self.socket_path.unwrap_or_else(|| run.join("agentd.sock")),
            pid_file: self.pid_file,
            podman: PodmanSockets {
                configured: self.podman_socket,
                standard: host.runtime_dir.join("podman/podman.sock"),
                own: run.join(format!("podman-{}", digest(&state_dir))),
            },
            audit_root,
            state_dir,
            max_sessions: self.max_sessions.unwrap_or(8) as usize,
            keep_records: self.keep_records,
            listen: self.listen,
            public_url: self.public_url,
        }
    }
}

fn fits_socket(path: PathBuf) -> Result<PathBuf, String> {
    match path.as_os_str().len() {
        ..=MAX_SOCKET_PATH_BYTES => Ok(path),
        length => Err(format!(
            "the full path has {length} bytes, and Linux allows a socket {MAX_SOCKET_PATH_BYTES}; \
             choose a shorter one"
        )),
    }
}

fn listen(text: &str) -> Result<SocketAddr, String> {
    let address = text.trim().to_lowercase().replace("localhost:", "127.0.0.1:").parse();
    address.or(Err("write an address and a port, such as 127.0.0.1:8766".into()))
}

fn public_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.as_str() == url.origin().ascii_serialization() + url.path()
    };
    let url = Url::parse(text.trim()).ok().filter(is_plain);
    url.ok_or("write the address that browsers use, such as https://agentd.example.com".into())
}

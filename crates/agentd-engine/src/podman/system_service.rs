//! Finds Podman's API service, or starts one.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agentd_host::child::{self, Child};
use agentd_host::file::{create_private_folder, optional};
use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep, timeout};

use super::errors::with_remedy;
use super::settings::Settings;

const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Service {
    socket: PathBuf,
    pub http: reqwest::Client,
    /// Set if agentd started the service.
    process: Option<Child>,
}

impl Service {
    pub async fn find(settings: &Settings) -> Result<Self> {
        let sockets = &settings.sockets;
        // A killed daemon's service may still be on its way out, and must not be taken for ours.
        let own = sockets.own.join(format!("{}.sock", std::process::id()));
        let (socket, process) = match &sockets.configured {
            Some(socket) if answers(socket) => (socket, None),
            Some(socket) => bail!(
                "Podman does not answer at {}; start its service, or remove podman_socket from \
                 the config so that agentd starts one",
                socket.display()
            ),
            None if answers(&sockets.standard) => (&sockets.standard, None),
            None => (&own, Some(start(settings, &own).await?)),
        };
        // A kept connection would go stale when the service restarts, and a new one costs nothing.
        let http = reqwest::Client::builder()
            .unix_socket(socket.clone())
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Self { socket: socket.clone(), http, process })
    }

    pub fn answers(&self) -> bool {
        answers(&self.socket)
    }

    /// Stops the service, if agentd started it. Containers keep running.
    pub async fn stop(self) {
        let Some(mut process) = self.process else { return };
        process.signal(Signal::SIGTERM);
        let _ = timeout(Duration::from_secs(2), process.wait()).await;

        let _ = fs::remove_file(self.socket.with_extension("log"));
        let _ = fs::remove_file(&self.socket);
        if let Some(folder) = self.socket.parent() {
            let _ = fs::remove_dir(folder);
        }
    }
}

fn answers(socket: &Path) -> bool {
    UnixStream::connect(socket).is_ok()
}

async fn start(settings: &Settings, socket: &Path) -> Result<Child> {
    let log = socket.with_extension("log");
    create_private_folder(&settings.sockets.own)?;
    for path in fs::read_dir(&settings.sockets.own)?.flatten().map(|entry| entry.path()) {
        if path == socket || !Path::new("/proc").join(path.file_stem().unwrap_or_default()).exists()
        {
            optional(fs::remove_file(path))?;
        }
    }
    let mut command = child::command("podman");
    if needs_runc() {
        command.args(["--runtime", "runc"]);
    }
    command.args(["system", "service", "--time", "0"]).arg(format!("unix://{}", socket.display()));
    command.current_dir("/").stdout(Stdio::null()).stderr(File::create(&log)?);
    for name in settings
        .secret_variables
        .iter()
        .map(|name| name.as_str())
        .chain(["LISTEN_FDS", "CONTAINER_HOST"])
    {
        command.env_remove(name);
    }
    let mut process =
        Child::spawn(&mut command).context("cannot run podman; install Podman 4.3 or later")?;
    let deadline = Instant::now() + START_TIMEOUT;
    while !answers(socket) {
        if process.has_exited() || Instant::now() > deadline {
            let said = fs::read_to_string(&log).unwrap_or_default();
            bail!("Podman's service did not start: {}", with_remedy(said.trim()));
        }
        sleep(Duration::from_millis(3)).await;
    }
    Ok(process)
}

/// crun refuses a machine that mounts both versions of cgroups.
pub fn has_hybrid_cgroups() -> bool {
    Path::new("/sys/fs/cgroup/unified/cgroup.controllers").exists()
}

fn needs_runc() -> bool {
    has_hybrid_cgroups() && which::which("runc").is_ok()
}

//! What no session may be given a path to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::daemon::DaemonConfig;
use crate::host::Host;

/// Real paths, each with what it is.
#[derive(Clone, Debug)]
pub struct Protected(BTreeMap<PathBuf, &'static str>);

impl Protected {
    pub(crate) fn new(daemon: &DaemonConfig, secret_files: &[PathBuf], host: &Host) -> Self {
        let mut paths = BTreeMap::new();
        let mut protect = |path: &Path, what| paths.insert(host.resolved(path), what);

        protect(&daemon.state_dir, "agentd's state folder");
        protect(&daemon.audit_root, "the audit root");
        protect(&daemon.socket_path, "agentd's socket");
        let podman = &daemon.podman;
        for socket in podman.configured.iter().chain([&podman.standard, &podman.own]) {
            protect(socket, "Podman's socket");
        }
        for file in secret_files {
            protect(file, "a credential's file");
        }
        Self(paths)
    }

    /// The real path of `source`, unless it is missing, holds something protected or lies in it.
    pub fn check(&self, source: &Path, host: &Host) -> Result<PathBuf, String> {
        let real = (host.real_path)(source).ok_or_else(|| {
            format!("{} does not exist; create it, or correct the path", source.display())
        })?;

        let inside =
            self.0.range(real.clone()..).next().filter(|(path, _)| path.starts_with(&real));
        let around = || real.ancestors().find_map(|ancestor| self.0.get_key_value(ancestor));
        match inside.or_else(around) {
            Some((path, what)) => Err(format!(
                "this would expose {what} ({}) to sessions; share a narrower folder, or move that \
                 elsewhere",
                path.display()
            )),
            None => Ok(real),
        }
    }
}

//! What no session may be given a path to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{DaemonConfig, Host};

/// Real paths, each with what it is.
#[derive(Clone, Debug)]
pub struct Protected(BTreeMap<PathBuf, &'static str>);

impl Protected {
    pub(super) fn new(daemon: &DaemonConfig, secret_files: &[PathBuf], host: &Host) -> Self {
        let podman = &daemon.podman;
        let podman_sockets = podman.configured.iter().chain([&podman.standard, &podman.own]);
        let paths = [
            (&daemon.state_dir, "agentd's state folder"),
            (&daemon.audit_root, "the audit root"),
            (&daemon.socket_path, "agentd's socket"),
        ];
        let paths = (paths.into_iter())
            .chain(podman_sockets.map(|path| (path, "Podman's socket")))
            .chain(secret_files.iter().map(|path| (path, "a credential's file")));
        Self(paths.map(|(path, what)| (host.resolved(path), what)).collect())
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

//! What Podman says of itself and its machine.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub host: Host,
    pub store: Store,
    pub version: Version,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Host {
    pub cgroup_manager: String,
    pub cgroup_version: String,
    pub cgroup_controllers: Option<Vec<String>>,
    pub oci_runtime: Named,
    pub id_mappings: IdMappings,
    pub security: Security,
}

#[derive(Debug, Default, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
pub struct IdMappings {
    pub uidmap: Option<Vec<IdRange>>,
}

#[derive(Debug, Deserialize)]
pub struct IdRange {
    pub size: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Security {
    pub seccomp_profile_path: String,
    pub selinux_enabled: bool,
    pub rootless: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Store {
    pub graph_driver_name: String,
    pub graph_root: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Version {
    pub version: String,
}

impl Info {
    /// Empty if Podman uses the one that is built in.
    pub fn seccomp_profile(&self) -> &str {
        &self.host.security.seccomp_profile_path
    }

    /// The controllers with which Podman can limit a container.
    fn controllers(&self) -> &[String] {
        let host = &self.host;
        // Without systemd to ask, a rootless container gets no cgroup of its own.
        let has_cgroup = !host.security.rootless
            || (host.cgroup_version == "v2" && host.cgroup_manager == "systemd");
        if has_cgroup { host.cgroup_controllers.as_deref().unwrap_or_default() } else { &[] }
    }

    pub fn lacks(&self, controller: &str) -> bool {
        !self.controllers().iter().any(|present| present == controller)
    }
}

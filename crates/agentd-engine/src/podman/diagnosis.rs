//! What is wrong with a Podman set-up, and how to mend it.

use agentd_core::container::Resources;
use anyhow::{Result, bail};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use crate::podman::Podman;
use crate::podman::service::has_hybrid_cgroups;

const OLDEST_VERSION: (u32, u32) = (4, 3);

const SUBUID_REMEDY: &str = "install uidmap (newuidmap), give the user a range with `sudo usermod \
                             --add-subuids 200000-265535 --add-subgids 200000-265535 $USER`, then \
                             run `podman system migrate`";
const PAUSE_REMEDY: &str =
    "run `podman system migrate`; if that fails, delete $XDG_RUNTIME_DIR/libpod/tmp/pause.pid";
const LINGER_REMEDY: &str =
    "run `sudo loginctl enable-linger $USER`, and set XDG_RUNTIME_DIR=/run/user/$(id -u)";
const RUNC_REMEDY: &str = "install runc, and set runtime = \"runc\" under [engine] in \
                           ~/.config/containers/containers.conf";
const OVERLAY_REMEDY: &str = "set driver = \"overlay\" under [storage] in \
                              ~/.config/containers/storage.conf, and run `podman system reset` \
                              first, which deletes this user's images and containers";
const CGROUP_REMEDY: &str = "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1), run the \
                             daemon in a systemd user session, and set `Delegate=cpu memory pids` \
                             with `sudo systemctl edit user@.service`";

const KEYRING_SIGNS: [&str; 2] = ["unable to create session key", "create keyring"];

/// Whether the user has as many containers as the kernel allows, until one ends.
pub fn is_crowded(error: &anyhow::Error) -> bool {
    KEYRING_SIGNS.iter().any(|sign| format!("{error:#}").contains(sign))
}

/// Words in Podman's errors, and the remedy for each.
const SIGNS: [(&[&str], &str); 7] = [
    (
        &KEYRING_SIGNS,
        "raise kernel.keys.maxkeys with sysctl; each container takes one, and the default is 200",
    ),
    (
        &["slirp4netns", "pasta"],
        "install passt or slirp4netns and let the user open /dev/net/tun, or use a network mode \
         other than direct",
    ),
    (
        &[
            "pause.pid",
            "pause process",
            "cannot re-exec process",
            "invalid internal status",
            "cannot set user namespace",
        ],
        PAUSE_REMEDY,
    ),
    (
        &["subuid", "newuidmap", "additional UIDs", "insufficient UIDs", "not mapped", "uid_map"],
        SUBUID_REMEDY,
    ),
    (&["XDG_RUNTIME_DIR", "/run/user/", "sd-bus", "systemd user session"], LINGER_REMEDY),
    (
        &["/agentd/guest/ld.so", "/agentd/guest/agentd", "open executable"],
        "put state_dir on a file system that is not mounted noexec",
    ),
    (&["hybrid mode", "cgroups in hybrid"], RUNC_REMEDY),
];

pub fn with_remedy(message: &str) -> String {
    match SIGNS.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign))) {
        Some((_, remedy)) => format!("{message} (to mend this, {remedy})"),
        None => message.to_owned(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// Sessions run, but worse than they could.
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub status: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn ok(check: &str, detail: impl Into<String>) -> Self {
        Self { check: check.into(), status: Verdict::Ok, detail: detail.into(), remedy: None }
    }

    /// The same finding as a fault, if `is_faulty`.
    pub fn unless(self, is_faulty: bool, status: Verdict, remedy: &str) -> Self {
        if is_faulty { Self { status, remedy: Some(remedy.into()), ..self } } else { self }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    host: Host,
    store: Store,
    version: Version,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Host {
    cgroup_manager: String,
    cgroup_version: String,
    cgroup_controllers: Option<Vec<String>>,
    oci_runtime: Named,
    id_mappings: IdMappings,
    security: Security,
}

#[derive(Debug, Default, Deserialize)]
struct Named {
    name: String,
}

#[derive(Debug, Default, Deserialize)]
struct IdMappings {
    uidmap: Option<Vec<IdRange>>,
}

#[derive(Debug, Deserialize)]
struct IdRange {
    size: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Security {
    seccomp_profile_path: String,
    selinux_enabled: bool,
    rootless: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Store {
    graph_driver_name: String,
    graph_root: std::path::PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Version {
    version: String,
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
        host.cgroup_controllers.as_deref().filter(|_| has_cgroup).unwrap_or_default()
    }

    fn lacks(&self, controller: &str) -> bool {
        !self.controllers().iter().any(|present| present == controller)
    }

    fn findings(&self, hybrid_cgroups: bool, limits: &[Resources]) -> Vec<Finding> {
        let Self { host, store, version: Version { version } } = self;
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        let is_old = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_VERSION;
        let runtime = &host.oci_runtime.name;
        let spare_ids = host
            .id_mappings
            .uidmap
            .iter()
            .flatten()
            .map(|range| range.size)
            .sum::<u64>()
            .saturating_sub(1);
        let missing: Vec<&str> =
            ["cpu", "memory", "pids"].into_iter().filter(|name| self.lacks(name)).collect();
        let is_needed =
            limits.iter().flat_map(Resources::controllers).any(|(name, _)| self.lacks(name));
        let cgroups = match missing.is_empty() {
            true => "cpu, memory and pids can be limited".to_owned(),
            false => format!(
                "no controller for {}: a profile that limits them is refused",
                missing.join(", ")
            ),
        };
        vec![
            Finding::ok("podman", format!("version {version}")).unless(
                is_old,
                Verdict::Failed,
                "install Podman 4.3 or later",
            ),
            Finding::ok("runtime", runtime).unless(
                hybrid_cgroups && runtime.ends_with("crun"),
                Verdict::Failed,
                RUNC_REMEDY,
            ),
            Finding::ok("storage driver", &store.graph_driver_name).unless(
                store.graph_driver_name == "vfs",
                Verdict::Warning,
                &format!("vfs copies the whole image for every session; {OVERLAY_REMEDY}"),
            ),
            match host.security.rootless {
                true => Finding::ok("subuids", format!("{spare_ids} subordinate ids")).unless(
                    spare_ids < 65_535,
                    Verdict::Failed,
                    SUBUID_REMEDY,
                ),
                false => Finding::ok("subuids", "not needed by root"),
            },
            Finding::ok("cgroup controllers", cgroups).unless(
                !missing.is_empty(),
                if is_needed { Verdict::Failed } else { Verdict::Warning },
                CGROUP_REMEDY,
            ),
        ]
    }
}

impl Podman {
    /// Asked once: the call is slow, and its answer changes only with the machine's set-up.
    pub(super) async fn info(&self) -> Result<&Info> {
        let ask =
            async || Ok(self.call(Method::GET, "/info", |request| request).await?.json().await?);
        self.info.get_or_try_init(ask).await
    }

    /// Where images and containers are kept. It is known once a container has been launched.
    pub fn store_folder(&self) -> Option<&std::path::Path> {
        self.info.get().map(|info| info.store.graph_root.as_path())
    }

    /// Podman itself would drop such a limit with no more than a warning.
    pub async fn check_enforceable(&self, limits: &Resources) -> Result<()> {
        for (controller, key) in limits.controllers() {
            if self.info().await?.lacks(controller) {
                bail!(
                    "{key} cannot be enforced: Podman has no {controller} cgroup controller here; \
                     remove the limit, or {CGROUP_REMEDY}"
                );
            }
        }
        Ok(())
    }

    /// `limits` are those of every profile.
    pub async fn examine(&self, limits: &[Resources]) -> Vec<Finding> {
        let mut findings = match self.info().await {
            Ok(info) => {
                let mut findings = info.findings(has_hybrid_cgroups(), limits);
                findings.extend(agentd_host::selinux::is_on().then(|| selinux(info)));
                findings
            }
            Err(error) => vec![Finding::ok("podman", "does not answer").unless(
                true,
                Verdict::Failed,
                &format!("{error:#}"),
            )],
        };
        findings.push(lingering());
        findings
    }
}

/// Whether this user's services run on after a logout.
pub fn is_lingering() -> bool {
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
    user.is_some_and(|user| {
        std::path::Path::new("/var/lib/systemd/linger").join(user.name).exists()
    })
}

fn lingering() -> Finding {
    if agentd_host::is_root() {
        return Finding::ok("lingering", "not needed by root");
    }
    let is_on = is_lingering();
    let detail = if is_on { "on" } else { "off: a logout ends the daemon and its sessions" };
    Finding::ok("lingering", detail).unless(!is_on, Verdict::Warning, LINGER_REMEDY)
}

fn selinux(info: &Info) -> Finding {
    let labels = info.host.security.selinux_enabled;
    let detail =
        if labels { "each session has a label of its own" } else { "Podman sets no labels" };
    Finding::ok("selinux", detail).unless(
        !labels,
        Verdict::Warning,
        "remove label = false from containers.conf",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn faults(info: serde_json::Value, limits: Resources) -> Vec<(String, Verdict)> {
        let findings = serde_json::from_value::<Info>(info).unwrap().findings(true, &[limits]);
        findings
            .into_iter()
            .filter(|finding| finding.remedy.is_some())
            .map(|finding| (finding.check, finding.status))
            .collect()
    }

    fn healthy() -> serde_json::Value {
        json!({
            "host": {
                "cgroupManager": "systemd", "cgroupVersion": "v2", "cgroupControllers": ["cpu", "memory", "pids"],
                "ociRuntime": { "name": "runc" }, "security": { "rootless": true },
                "idMappings": { "uidmap": [{ "size": 1 }, { "size": 65536 }] },
            },
            "store": { "graphDriverName": "overlay", "graphRoot": "/store" },
            "version": { "Version": "4.10.0" },
        })
    }

    #[test]
    fn each_fault_is_found_by_its_own_check() {
        let memory = Resources { memory: Some(1 << 30), ..Resources::default() };
        assert_eq!(faults(healthy(), memory), []);
        for (pointer, value, check, verdict) in [
            ("/version/Version", json!("3.4.4"), "podman", Verdict::Failed),
            ("/host/ociRuntime/name", json!("crun"), "runtime", Verdict::Failed),
            ("/store/graphDriverName", json!("vfs"), "storage driver", Verdict::Warning),
            ("/host/idMappings/uidmap", json!([{ "size": 1 }]), "subuids", Verdict::Failed),
            ("/host/cgroupControllers", json!(["memory"]), "cgroup controllers", Verdict::Warning),
            ("/host/cgroupManager", json!("cgroupfs"), "cgroup controllers", Verdict::Failed),
        ] {
            let mut info = healthy();
            *info.pointer_mut(pointer).unwrap() = value;
            assert_eq!(faults(info, memory), [(check.to_owned(), verdict)]);
        }
    }

    #[test]
    fn known_errors_carry_their_remedy() {
        for (error, remedy) in [
            ("invalid internal status, try resetting the pause process", "pause.pid"),
            ("keep-id requires additional UIDs or GIDs defined in /etc/subuid", "--add-subuids"),
            (
                "XDG_RUNTIME_DIR directory \"/run/user/7\" is not owned by the current user",
                "enable-linger",
            ),
        ] {
            assert!(with_remedy(error).contains(remedy));
        }
        assert_eq!(with_remedy("no space left"), "no space left");
    }
}

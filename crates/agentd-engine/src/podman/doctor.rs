//! What is wrong with a Podman set-up, and how to mend it.

use agentd_core::container::Resources;
use anyhow::Result;
use serde::Serialize;

use super::errors::{CGROUP_REMEDY, LINGER_REMEDY, RUNC_REMEDY, SUBUID_REMEDY};
use super::info::{Info, Version};
use super::system_service::has_hybrid_cgroups;

const OLDEST_VERSION: (u32, u32) = (4, 3);

const OVERLAY_REMEDY: &str = "set driver = \"overlay\" under [storage] in \
                              ~/.config/containers/storage.conf, and run `podman system reset` \
                              first, which deletes this user's images and containers";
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

fn of_podman(info: &Info, hybrid_cgroups: bool, limits: &[Resources]) -> Vec<Finding> {
    let Info { host, store, version: Version { version } } = info;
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
        ["cpu", "memory", "pids"].into_iter().filter(|name| info.lacks(name)).collect();
    let is_needed =
        limits.iter().flat_map(Resources::controllers).any(|(name, _)| info.lacks(name));
    let cgroups = if missing.is_empty() {
        "cpu, memory and pids can be limited".to_owned()
    } else {
        format!("no controller for {}: a profile that limits them is refused", missing.join(", "))
    };
    let subuids = if host.security.rootless {
        let finding = Finding::ok("subuids", format!("{spare_ids} subordinate ids"));
        finding.unless(spare_ids < 65_535, Verdict::Failed, SUBUID_REMEDY)
    } else {
        Finding::ok("subuids", "not needed by root")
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
        subuids,
        Finding::ok("cgroup controllers", cgroups).unless(
            !missing.is_empty(),
            if is_needed { Verdict::Failed } else { Verdict::Warning },
            CGROUP_REMEDY,
        ),
    ]
}

/// `limits` are those of every profile.
pub fn findings(info: Result<&Info>, limits: &[Resources]) -> Vec<Finding> {
    let info = match info {
        Ok(info) => info,
        Err(error) => {
            let silent = Finding::ok("podman", "does not answer");
            return vec![silent.unless(true, Verdict::Failed, &format!("{error:#}")), lingering()];
        }
    };
    let mut findings = of_podman(info, has_hybrid_cgroups(), limits);
    if agentd_host::selinux::is_on() {
        findings.push(selinux(info));
    }
    findings.push(lingering());
    findings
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
        let findings = of_podman(&serde_json::from_value(info).unwrap(), true, &[limits]);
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
}

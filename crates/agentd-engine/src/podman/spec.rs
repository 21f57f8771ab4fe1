//! A plan as Podman's create request.

use agentd_core::container::{self, Resources};
use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};
use serde_json::{Value, json};

use super::ids::SpareId;
use super::mounts::{Bind, Label};
use super::settings::Settings;
use crate::plan::Plan;

pub const OWNER_LABEL: &str = "agentd.owner";

/// Init needs these to add the user, take over the home and open the gateway's ports.
/// It drops them before the first step.
const SETUP_CAPABILITIES: [&str; 6] =
    ["CHOWN", "DAC_OVERRIDE", "FOWNER", "NET_ADMIN", "NET_BIND_SERVICE", "SETPCAP"];

const CPU_PERIOD_MICROS: u64 = 100_000;

/// A container that is never started.
pub fn inert(name: &str, image: &str, settings: &Settings) -> Value {
    json!({
        "name": name,
        "image": image,
        "labels": { OWNER_LABEL: settings.owner },
        "entrypoint": settings.guest.init_command,
        "command": [container::INIT_COMMAND],
        "work_dir": "/",
        "netns": { "nsmode": "none" },
        "image_volume_mode": "ignore",
        "manage_password": false,
        // Unmounting the container's layer would otherwise flush the whole disk.
        "volatile": true,
    })
}

pub fn session(name: &str, plan: &Plan, binds: &[Bind], settings: &Settings) -> Result<Value> {
    let user = &plan.image.user;
    let guest = Bind {
        source: settings.guest.folder.clone(),
        target: container::GUEST.into(),
        read_only: true,
        label: Label::Shared,
    };
    let mut spec = inert(name, &plan.image.id, settings);
    let more = json!({
        "user": format!("{}:{}", user.uid, user.gid),
        "cap_drop": ["ALL"],
        "cap_add": SETUP_CAPABILITIES,
        "no_new_privileges": true,
        // The image's variables reach the session over the link. Here they would steer init's loader.
        "unsetenvall": true,
        "httpproxy": false,
        // Whatever containers.conf says: the host's holds other sessions' credentials for a moment.
        "ipcns": { "nsmode": "private" },
        // As on a machine of its own. Only what is used takes memory, and that counts as the session's.
        "shm_size": agentd_host::memory::machine_bytes() / 2,
        "mounts": binds.iter().chain([&guest]).map(mount).collect::<Vec<_>>(),
        "resource_limits": resources(&plan.resources),
        "log_configuration": { "driver": "none" },
        "healthconfig": { "Test": ["NONE"] },
        "systemd": "false",
        "sdnotifyMode": "ignore",
        "stop_signal": 15,
    });
    for (key, value) in more.as_object().into_iter().flatten() {
        spec[key] = value.clone();
    }
    if let Some(spare) = SpareId::get()? {
        spec["userns"] = json!({ "nsmode": "private" });
        spec["idmappings"] = spare.mappings(user);
        spec["r_limits"] = own_ulimits();
    } else {
        // The session's files then belong to the daemon's user on the host.
        spec["userns"] =
            json!({ "nsmode": "keep-id", "value": format!("uid={},gid={}", user.uid, user.gid) });
    }
    if plan.has_own_network {
        spec["netns"] = json!({});
        // containers.conf may make that the host's own network.
        spec["cap_add"] =
            SETUP_CAPABILITIES.into_iter().filter(|name| !name.starts_with("NET_")).collect();
    } else {
        // Init writes both.
        spec["use_image_hosts"] = json!(true);
        spec["use_image_resolve_conf"] = json!(true);
    }
    Ok(spec)
}

/// For root, Podman would raise these, which fails where root itself is confined.
fn own_ulimits() -> Value {
    // Podman lowers its own limit on processes to this.
    let pid_max = std::fs::read_to_string("/proc/sys/kernel/pid_max")
        .ok()
        .and_then(|text| text.trim().parse().ok());
    let limits =
        [("nofile", Resource::RLIMIT_NOFILE, None), ("nproc", Resource::RLIMIT_NPROC, pid_max)];
    let ulimit = |(name, resource, ceiling): (_, _, Option<u64>)| {
        let most = getrlimit(resource).ok()?.1.min(ceiling.unwrap_or(u64::MAX)).min(1 << 20);
        Some(json!({ "type": name, "soft": most, "hard": most }))
    };
    limits.into_iter().filter_map(ulimit).collect()
}

fn mount(mount: &Bind) -> Value {
    // Not recursive: a mount under a read-only source would be writable.
    let mut options = if mount.read_only { vec!["bind", "ro"] } else { vec!["rbind", "rw"] };
    options.extend(match mount.label {
        Label::Untouched | Label::Filling => None,
        Label::Shared => Some("z"),
        Label::Private => Some("Z"),
    });
    json!({
        "type": "bind",
        "source": mount.source.to_string_lossy(),
        "destination": mount.target.to_string_lossy(),
        "options": options,
    })
}

fn resources(limits: &Resources) -> Value {
    if *limits == Resources::default() {
        return Value::Null;
    }
    let quota = |cpus: f64| (cpus * CPU_PERIOD_MICROS as f64) as u64;
    json!({
        "memory": limits.memory.map(|bytes| json!({ "limit": bytes, "swap": bytes })),
        "cpu": limits.cpus.map(|cpus| json!({ "quota": quota(cpus), "period": CPU_PERIOD_MICROS })),
        "pids": limits.pids.map(|pids| json!({ "limit": pids })),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_agentds_own_mounts_are_relabelled() {
        let options = |label| {
            let planned = Bind { source: "/a".into(), target: "/b".into(), read_only: true, label };
            mount(&planned)["options"].clone()
        };
        assert_eq!(options(Label::Untouched), json!(["bind", "ro"]));
        assert_eq!(options(Label::Filling), json!(["bind", "ro"]));
        assert_eq!(options(Label::Shared), json!(["bind", "ro", "z"]));
        assert_eq!(options(Label::Private), json!(["bind", "ro", "Z"]));
    }
}

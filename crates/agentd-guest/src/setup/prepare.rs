//! The steps of the set-up.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use agentd_core::accounts;
use agentd_core::container::{self, User};
use agentd_core::network::DNS_ADDRESS;
use agentd_core::network::proxy::bypass_proxy;
use agentd_core::task::WAKE_FILE;
use agentd_host::file::set_mode;
use agentd_host::tree;
use agentd_protocol::link::Job;
use anyhow::{Context, Result};
use caps::CapSet;

use super::files::{edit, remove};
use super::mounts::is_mount_point;
use super::trust;

pub fn prepare(job: &mut Job) -> Result<()> {
    let user = &job.user.clone();
    edit("/etc/passwd", 0o644, |file| accounts::passwd_with(file, user))?;
    edit("/etc/group", 0o644, |file| accounts::group_with(file, user))?;

    let host_name = fs::read_to_string("/proc/sys/kernel/hostname")?;
    let host_name = host_name.trim();
    // In a container with a network of its own, the engine's file has this already.
    let own_names = format!("127.0.0.1 localhost {host_name}\n::1 localhost\n");
    edit("/etc/hosts", 0o644, |file| format!("{file}\n{own_names}"))?;

    if let Some(places) = &job.image_certificates {
        // It is often a link into /run, which is empty here.
        remove("/etc/resolv.conf");
        edit("/etc/resolv.conf", 0o644, |_| format!("nameserver {}\n", DNS_ADDRESS.ip()))?;
        trust::install(job, places)?;
        bypass_proxy(&mut job.env, host_name);
    }

    let needs_loader = Path::new(container::GUEST).join(container::LOADER).exists();
    remove(container::TALK_COMMAND);
    edit(container::TALK_COMMAND, 0o755, |_| container::launcher(needs_loader))?;

    if let Some(text) = &job.wake {
        edit(WAKE_FILE, 0o644, |_| text.clone())?;
    }

    let home = container::home(&user.name);
    own_home(&home, user)
        .with_context(|| format!("cannot give {} to the session's user", home.display()))?;

    if fs::create_dir("/tmp").is_ok() {
        set_mode(Path::new("/tmp"), 0o1777).context("cannot create /tmp")?;
    }

    drop_capabilities().context("cannot drop init's capabilities")
}

/// Takes over what the image has in the home. Mounts belong to the host, and are left alone.
fn own_home(home: &Path, user: &User) -> io::Result<()> {
    let home = home.canonicalize()?;
    let own = |path: &Path, metadata: &Metadata| {
        if is_mount_point(path) {
            return Ok(false);
        }
        if metadata.uid() != user.uid {
            lchown(path, Some(user.uid), Some(user.gid))?;
        }
        Ok(true)
    };

    let metadata = home.metadata()?;
    own(&home, &metadata)?;
    tree::make_accessible(&home, &metadata)?;
    tree::walk(&home, |entry| own(&home.join(entry.path), &entry.metadata))
}

fn drop_capabilities() -> Result<()> {
    // Debian's SELinux policy forbids this. The bounding set only limits what a new program can
    // gain, and with no new privileges it gains nothing.
    for capability in caps::read(None, CapSet::Permitted)? {
        if caps::drop(None, CapSet::Bounding, capability).is_err() {
            break;
        }
    }

    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set)?;
    }
    Ok(nix::sys::prctl::set_no_new_privs()?)
}

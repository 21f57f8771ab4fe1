//! Makes any image into a home for the session's user, then gives up the power to do so.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::sync::LazyLock;

use agentd_core::accounts;
use agentd_core::container::{self, User};
use agentd_core::network::DNS_ADDRESS;
use agentd_core::network::proxy::bypass_proxy;
use agentd_host::file::{optional, set_mode};
use agentd_host::tree;
use agentd_protocol::link::Job;
use anyhow::{Context, Result};
use caps::CapSet;

use crate::trust;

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
    let home = container::home(&user.name);
    own_home(&home, user)
        .with_context(|| format!("cannot give {} to the session's user", home.display()))?;
    if fs::create_dir("/tmp").is_ok() {
        set_mode(Path::new("/tmp"), 0o1777).context("cannot create /tmp")?;
    }
    drop_capabilities().context("cannot drop init's capabilities")
}

/// Whether the operator has mounted a folder of the host over `path`.
pub fn is_in_a_mount(path: &str) -> bool {
    let mut folders =
        Path::new(path).ancestors().skip(1).filter(|folder| folder.parent().is_some());
    folders.any(is_mount_point)
}

fn is_mount_point(path: &Path) -> bool {
    static MOUNT_POINTS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let table = fs::read("/proc/self/mountinfo").expect("every container has /proc");
        String::from_utf8_lossy(&table)
            .lines()
            .filter_map(|line| Some(line.split(' ').nth(4)?.to_owned()))
            .collect()
    });
    MOUNT_POINTS.contains(&as_in_mountinfo(path))
}

fn remove(path: &str) {
    if !is_in_a_mount(path) {
        let _ = fs::remove_file(path);
    }
}

/// `mode` is for a file that is new.
pub fn edit(path: &str, mode: u32, change: impl FnOnce(&str) -> String) -> Result<()> {
    if is_in_a_mount(path) {
        return Ok(());
    }
    let rewrite = || -> io::Result<()> {
        let old = optional(fs::read(path))?;
        Path::new(path).parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, change(&String::from_utf8_lossy(old.as_deref().unwrap_or_default())))?;
        if old.is_none() {
            set_mode(Path::new(path), mode)?;
            lchown(path, Some(0), Some(0))?;
        }
        Ok(())
    };
    match rewrite() {
        // The operator has mounted their own.
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
        result => result.with_context(|| format!("cannot write {path}")),
    }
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

fn as_in_mountinfo(path: &Path) -> String {
    let escape = |c: char| match c {
        ' ' | '\t' | '\n' | '\\' => format!("\\{:03o}", c as u8),
        c => c.to_string(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}

fn drop_capabilities() -> Result<()> {
    // Debian's SELinux policy forbids this. The bounding set only limits what a new program can
    // gain, and with no new privileges it gains nothing.
    let held = caps::read(None, CapSet::Permitted)?;
    let _ = held.into_iter().try_for_each(|one| caps::drop(None, CapSet::Bounding, one));

    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set)?;
    }
    Ok(nix::sys::prctl::set_no_new_privs()?)
}

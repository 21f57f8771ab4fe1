//! Id-mapped mounts, made inside a running container.
//!
//! Podman's own `idmap` option needs a newer runc than many machines have. These mounts also never
//! exist on the host, so a killed daemon leaves none behind.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use nix::NixPath;
use nix::errno::Errno;
use nix::libc::{self, AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE};

/// Makes the files under `targets` show the same owners in the container of `pid` as on the host,
/// whatever its user namespace maps. A mount whose file system cannot do that stays as it is.
pub fn show_owners_as_on_the_host(pid: u32, targets: &[PathBuf]) -> io::Result<()> {
    let users = File::open(format!("/proc/{pid}/ns/user"))?;
    let mounts = File::open(format!("/proc/{pid}/ns/mnt"))?;

    let remount_all = || {
        enter(&mounts)?;
        for target in targets {
            match remount(target, &users) {
                // The file system, the kernel, or root in a user namespace of its own, cannot.
                Ok(()) | Err(Errno::EINVAL | Errno::ENOSYS | Errno::EPERM) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };

    // A thread of its own, because it stays in the container's namespace.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, remount_all)?;
        Ok(thread.join().expect("system calls do not panic")?)
    })
}

fn enter(mounts: &File) -> nix::Result<()> {
    // SAFETY: neither call takes a pointer.
    unsafe {
        Errno::result(libc::unshare(libc::CLONE_FS))?;
        Errno::result(libc::setns(mounts.as_raw_fd(), libc::CLONE_NEWNS)).map(drop)
    }
}

/// Covers the mount with an id-mapped copy, which keeps its flags, such as read-only.
fn remount(target: &Path, users: &File) -> nix::Result<()> {
    let mapping = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_IDMAP,
        attr_clr: 0,
        propagation: 0,
        userns_fd: users.as_raw_fd() as u64,
    };
    let copy_flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | AT_RECURSIVE as u32;
    let move_flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_SYMLINKS;
    let itself = c"".as_ptr();

    // SAFETY: the paths are C strings, `mapping` has the size that is given, and nothing else owns
    // the new descriptor.
    target.with_nix_path(|target| unsafe {
        let copy = libc::syscall(libc::SYS_open_tree, AT_FDCWD, target.as_ptr(), copy_flags);
        let copy = OwnedFd::from_raw_fd(Errno::result(copy)? as RawFd);

        Errno::result(libc::syscall(
            libc::SYS_mount_setattr,
            copy.as_raw_fd(),
            itself,
            AT_EMPTY_PATH | AT_RECURSIVE,
            &raw const mapping,
            size_of_val(&mapping),
        ))?;

        Errno::result(libc::syscall(
            libc::SYS_move_mount,
            copy.as_raw_fd(),
            itself,
            AT_FDCWD,
            target.as_ptr(),
            move_flags,
        ))
        .map(drop)
    })?
}

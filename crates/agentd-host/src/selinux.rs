//! SELinux labels. On a machine without SELinux, nothing here does anything.
//!
//! A label is `user:role:type:level`. Every container has the same type, and a level of its own.

use std::ffi::CStr;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use nix::NixPath;
use nix::errno::Errno;
use nix::libc;

use crate::tree;

const ATTRIBUTE: &CStr = c"security.selinux";

/// What containers may use. Any of them may, if it can reach the file.
const CONTAINER_FILE: &str = "system_u:object_r:container_file_t:s0";

const OWN_LABEL: &str = "/proc/thread-self/attr/current";
const LABEL_OF_NEW_SOCKETS: &str = "/proc/thread-self/attr/sockcreate";

pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| Path::new("/sys/fs/selinux/enforce").exists());
    *IS_ON
}

/// Labels a folder for containers, with all that is in it. What is created there later inherits the
/// label, so a folder that has it is left alone, and its files keep their change times.
pub fn open_to_containers(folder: &Path) -> io::Result<()> {
    if !is_on() || type_of(&label_of(folder)?) == type_of(CONTAINER_FILE) {
        return Ok(());
    }

    tree::walk(folder, |entry| set_label(&folder.join(entry.path), CONTAINER_FILE).map(|()| true))?;
    set_label(folder, CONTAINER_FILE)
}

/// Changes `target` alone, and nothing in it.
pub fn copy_label(source: &Path, target: &Path) -> io::Result<()> {
    if !is_on() {
        return Ok(());
    }
    set_label(target, &label_of(source)?)
}

/// Runs `connect` so that the socket which it makes has the level of the socket file at `path`.
///
/// The listener's end of a connection takes the caller's level, and a container may not use a socket
/// whose level is above its own.
pub fn at_level_of<T>(path: &Path, connect: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if !is_on() {
        return connect();
    }

    let label = with_level_of(&fs::read_to_string(OWN_LABEL)?, &label_of(path)?);
    // Opened once, so that no lack of descriptors can leave the thread at that level.
    let setting = fs::File::options().write(true).open(LABEL_OF_NEW_SOCKETS)?;
    nix::sys::uio::pwrite(&setting, label.as_bytes(), 0)?;
    let connected = connect();
    nix::sys::uio::pwrite(&setting, b"\n", 0)?;
    connected
}

fn type_of(label: &str) -> Option<&str> {
    label.split(':').nth(2)
}

fn with_level_of(label: &str, other: &str) -> String {
    let start = label.trim_end_matches('\0').split(':').take(3);
    let level = other.split(':').skip(3);
    start.chain(level).collect::<Vec<_>>().join(":")
}

fn label_of(path: &Path) -> io::Result<String> {
    let mut label = [0u8; 1024];
    // SAFETY: both names are C strings, and the buffer has the length that is given.
    let length = path.with_nix_path(|path| unsafe {
        libc::lgetxattr(path.as_ptr(), ATTRIBUTE.as_ptr(), label.as_mut_ptr().cast(), label.len())
    })?;
    let label = &label[..Errno::result(length)? as usize];
    Ok(String::from_utf8_lossy(label).trim_end_matches('\0').to_owned())
}

fn set_label(path: &Path, label: &str) -> io::Result<()> {
    // SAFETY: both names are C strings, and the value has the length that is given.
    let result = path.with_nix_path(|path| unsafe {
        libc::lsetxattr(path.as_ptr(), ATTRIBUTE.as_ptr(), label.as_ptr().cast(), label.len(), 0)
    })?;
    match Errno::result(result) {
        // The whole file system has one label, as NFS has. Podman accepts that too.
        Ok(_) | Err(Errno::EOPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_is_replaced_whole_although_it_has_colons() {
        let daemon = "unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023\0";
        let socket = "system_u:object_r:container_file_t:s0:c1,c966";
        assert_eq!(
            with_level_of(daemon, socket),
            "unconfined_u:unconfined_r:unconfined_t:s0:c1,c966"
        );
    }

    #[test]
    fn a_policy_without_levels_gets_none() {
        assert_eq!(with_level_of("u:r:daemon_t\0", "u:object_r:file_t"), "u:r:daemon_t");
    }
}

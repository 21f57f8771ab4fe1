//! Podman's errors have no codes, so this is where their words are read.

use std::io;

use crate::error::Error;

pub const SUBUID_REMEDY: &str = "install uidmap (newuidmap), give the user a range with `sudo usermod \
                             --add-subuids 200000-265535 --add-subgids 200000-265535 $USER`, then \
                             run `podman system migrate`";
const PAUSE_REMEDY: &str =
    "run `podman system migrate`; if that fails, delete $XDG_RUNTIME_DIR/libpod/tmp/pause.pid";
pub const LINGER_REMEDY: &str =
    "run `sudo loginctl enable-linger $USER`, and set XDG_RUNTIME_DIR=/run/user/$(id -u)";
pub const RUNC_REMEDY: &str = "install runc, and set runtime = \"runc\" under [engine] in \
                           ~/.config/containers/containers.conf";
pub const CGROUP_REMEDY: &str = "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1), run the \
                             daemon in a systemd user session, and set `Delegate=cpu memory pids` \
                             with `sudo systemctl edit user@.service`";

/// The user has as many containers as the kernel allows, until one ends.
const KEYRING_SIGNS: [&str; 2] = ["unable to create session key", "create keyring"];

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

/// The context of an error that may come from a request that was half carried out.
#[derive(Debug, thiserror::Error)]
#[error("Podman's service restarted")]
pub struct Restarted;

pub fn classify(error: anyhow::Error) -> Error {
    // `Error` shows its cause's text and passes on only what lies below, so a bare code would be lost.
    let is_bare = error.chain().next().is_some_and(|outermost| outermost.is::<io::Error>());
    let error = if is_bare { error.context("cannot use Podman") } else { error };

    if mentions(&error, &KEYRING_SIGNS) {
        Error::OutOfCapacity(error)
    } else if error.is::<Restarted>() || mentions(&error, &["no space left on device"]) {
        Error::Transient(error)
    } else {
        Error::Fatal(error)
    }
}

/// Another daemon's create can overlap ours, and a killed daemon's can leave the name taken.
pub fn is_clash(error: &anyhow::Error) -> bool {
    mentions(error, &["keep-id requires", "already in use"])
}

/// Podman 4.3 fails a forced removal if the container stops between its look and its signal.
pub fn has_stopped_meanwhile(error: &anyhow::Error) -> bool {
    mentions(error, &["container state improper"])
}

fn mentions(error: &anyhow::Error, signs: &[&str]) -> bool {
    let message = format!("{error:#}").to_lowercase();
    signs.iter().any(|sign| message.contains(sign))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn an_error_is_classed_by_what_another_try_would_do() {
        let no_keyring = anyhow!("unable to create session key: disk quota exceeded");
        assert!(matches!(classify(no_keyring), Error::OutOfCapacity(_)));
        assert!(matches!(classify(anyhow!("No space left on device")), Error::Transient(_)));
        assert!(matches!(classify(anyhow!("no answer").context(Restarted)), Error::Transient(_)));
        assert!(matches!(classify(anyhow!("no such image")), Error::Fatal(_)));
    }

    #[test]
    fn the_kernels_code_can_still_be_found_among_the_causes() {
        let error = classify(io::Error::from_raw_os_error(nix::libc::EMFILE).into());
        assert!(anyhow::Error::from(error).chain().any(|cause| cause.is::<io::Error>()));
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

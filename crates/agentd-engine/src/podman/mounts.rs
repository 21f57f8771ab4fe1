//! Makes a plan's mounts usable by its session, where Podman would not or would be slow.
//!
//! Podman's `Z` labels every file. That takes long in a large clone, races with the checkout, and
//! changes the times by which the session's work is found. So the files of a [`Label::Filling`] mount
//! inherit a label that suits any container, and only its top folder gets this container's.

use std::path::PathBuf;

use agentd_host::{blocking, mounts, selinux};
use anyhow::{Context, Result};

use crate::plan::{Volume, VolumeMount};

/// A folder of the host, mounted in a container.
pub struct Bind {
    pub source: PathBuf,
    pub target: PathBuf,
    pub read_only: bool,
    pub label: Label,
}

/// What may be done to a mount's SELinux label.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// The operator's own: left alone.
    Untouched,
    /// Readable by every session.
    Shared,
    /// For this session alone.
    Private,
    /// For this session alone, and still being written while the container starts.
    Filling,
}

impl Bind {
    pub fn of(mount: &VolumeMount, source: PathBuf) -> Self {
        let label = match mount.volume {
            Volume::Clone | Volume::Runa => Label::Filling,
            Volume::Input | Volume::Link => Label::Private,
            Volume::Methodology => Label::Shared,
            Volume::Mount(_) => Label::Untouched,
        };
        Self { source, target: mount.target.clone(), read_only: mount.read_only, label }
    }
}

/// Call this before the launch, and before anything more is written to the mounts.
pub async fn open(binds: &[Bind]) -> Result<()> {
    if !selinux::is_on() {
        return Ok(());
    }
    for mount in labelled(binds, Label::Filling) {
        let source = mount.source.clone();
        let opened = blocking(move || selinux::open_to_containers(&source)).await;
        opened.with_context(|| cannot_label(mount))?;
    }
    Ok(())
}

/// Call this once init listens, and before it starts the job. `init` is its process id, if the daemon
/// can see that.
pub async fn finish(binds: &[Bind], init: Option<u32>) -> Result<()> {
    if let Some(private) = labelled(binds, Label::Private).next() {
        for mount in labelled(binds, Label::Filling) {
            selinux::copy_label(&private.source, &mount.source)
                .with_context(|| cannot_label(mount))?;
        }
    }

    // The operator's files do not belong to the spare id under which root's sessions run.
    let operators = labelled(binds, Label::Untouched).chain(labelled(binds, Label::Shared));
    let targets: Vec<PathBuf> = operators.map(|mount| mount.target.clone()).collect();
    if let Some(init) = init
        && agentd_host::is_root()
        && !targets.is_empty()
    {
        let mapped = blocking(move || mounts::show_owners_as_on_the_host(init, &targets)).await;
        mapped.context("cannot map the owners of the profile's mounts")?;
    }
    Ok(())
}

fn labelled(binds: &[Bind], label: Label) -> impl Iterator<Item = &Bind> {
    binds.iter().filter(move |mount| mount.label == label)
}

fn cannot_label(mount: &Bind) -> String {
    format!(
        "cannot give {} an SELinux label for containers; install the policy for them, such as \
         container-selinux",
        mount.source.display()
    )
}

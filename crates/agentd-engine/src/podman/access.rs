//! Makes a plan's mounts usable by its session, where Podman would not or would be slow.
//!
//! Podman's `Z` labels every file. That takes long in a large clone, races with the checkout, and
//! changes the times by which the session's work is found. So the files of a [`Label::Filling`] mount
//! inherit a label that suits any container, and only its top folder gets this container's.

use std::path::PathBuf;

use agentd_core::container::{Label, Mount, Plan};
use agentd_host::{blocking, mounts, selinux};
use anyhow::{Context, Result};

/// Call this before the launch, and before anything more is written to the mounts.
pub async fn open_mounts(plan: &Plan) -> Result<()> {
    if !selinux::is_on() {
        return Ok(());
    }
    for mount in labelled(plan, Label::Filling) {
        let source = mount.source.clone();
        let opened = blocking(move || selinux::open_to_containers(&source)).await;
        opened.with_context(|| cannot_label(mount))?;
    }
    Ok(())
}

/// Call this once init listens, and before it starts the job. `init` is its process id, if the daemon
/// can see that.
pub async fn finish_mounts(plan: &Plan, init: Option<u32>) -> Result<()> {
    if let Some(private) = labelled(plan, Label::Private).next() {
        for mount in labelled(plan, Label::Filling) {
            selinux::copy_label(&private.source, &mount.source)
                .with_context(|| cannot_label(mount))?;
        }
    }

    // The operator's files do not belong to the spare id under which root's sessions run.
    let operators = labelled(plan, Label::Untouched).chain(labelled(plan, Label::Shared));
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

fn labelled(plan: &Plan, label: Label) -> impl Iterator<Item = &Mount> {
    plan.mounts.iter().filter(move |mount| mount.label == label)
}

fn cannot_label(mount: &Mount) -> String {
    format!(
        "cannot give {} an SELinux label for containers; install the policy for them, such as \
         container-selinux",
        mount.source.display()
    )
}

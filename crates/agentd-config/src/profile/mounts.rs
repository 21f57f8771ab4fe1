//! `[[profiles.mounts]]`.

use std::path::{Component, Path, PathBuf};

use agentd_core::container::{self, Mount};
use agentd_core::names::ProfileName;

use crate::cross_checks::CrossChecks;
use crate::host::Host;
use crate::reader::{Table, boolean};

pub(super) fn read(
    profile: &mut Table,
    name: Option<&ProfileName>,
    host: &Host,
    checks: &mut CrossChecks,
) -> Vec<Mount> {
    let mut targets = Vec::new();
    profile.tables("mounts", "[[profiles.mounts]]", |table| {
        table.show_value_of("source");
        table.require(&["source", "target"]);
        let source = table.text("source", |text| host.path(text));
        let target = table.text("target", |text| target(text.trim(), name, &targets));
        let read_only = table.get("read_only", boolean).unwrap_or(true);

        if let Some(source) = &source {
            checks.shared_paths.push((table.location("source"), source.clone()));
        }
        targets.extend(target.clone());
        Some(Mount { source: source?, target: target?, read_only })
    })
}

fn target(text: &str, name: Option<&ProfileName>, earlier: &[PathBuf]) -> Result<PathBuf, String> {
    let target: PathBuf = Path::new(text).components().collect();
    if !target.is_absolute() || target.components().any(|part| part == Component::ParentDir) {
        return Err("a target is an absolute path without ..".into());
    }

    let overlaps = |other: &&PathBuf| target.starts_with(other) || other.starts_with(&target);
    let mut reserved = vec![PathBuf::from(container::RESERVED)];
    if let Some(name) = name {
        reserved.push(container::repo(name));
        reserved.push(container::home(name).join(".agentd"));
    }
    if let Some(reserved) = reserved.iter().find(overlaps) {
        return Err(format!(
            "this would cover or enter {}, which is reserved; choose another target",
            reserved.display()
        ));
    }

    match earlier.iter().find(overlaps) {
        Some(other) => Err(format!(
            "this repeats, contains or lies in the target {}; targets must be separate",
            other.display()
        )),
        None => Ok(target),
    }
}

//! Deleting records, with a signed marker in their place in the chain.

use std::fs;
use std::io;
use std::path::PathBuf;

use agentd_core::units::Timestamp;
use agentd_host::{file, tree};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::chain::{Chain, Link};
use crate::key::Key;
use crate::record::{AuditRoot, to_json};

/// No profile can have this name.
const FOLDER: &str = ".pruned";
const MARKER_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Marker {
    marker_version: u32,
    pruned_timestamp: Timestamp,
    /// `keep_records`, or the uid of the operator.
    by: String,
    records: Vec<Link>,
}

impl Chain {
    /// The marker is durable before anything is deleted, so a crash leaves nothing unexplained.
    pub fn prune(&self, records: &[Link], by: &str, now: Timestamp) -> Result<()> {
        let Some(first) = records.first() else { return Ok(()) };
        let folder = self.root.0.join(FOLDER);
        let path = folder.join(format!("{}-{}.json", now.micros(), first.sequence));
        let json = to_json(&Marker {
            marker_version: MARKER_VERSION,
            pruned_timestamp: now,
            by: by.into(),
            records: records.into(),
        });
        let mark = || -> Result<()> {
            fs::create_dir_all(&folder)?;
            file::replace_durably(
                &path.with_extension("json.sig"),
                0o444,
                self.key.sign(&json)?.as_bytes(),
            )?;
            Ok(file::replace_durably(&path, 0o444, &json)?)
        };
        mark().context(
            "cannot write the marker of the pruned records; it needs a little free space in the \
             audit root",
        )?;
        for link in records {
            let record = self.root.record(&link.profile, link.session_id);
            tree::remove(record.path())
                .with_context(|| format!("cannot delete {}", record.path().display()))?;
        }
        Ok(())
    }
}

/// The links of all pruned records, and the markers that `key` has not signed.
pub fn markers(root: &AuditRoot, key: &Key) -> io::Result<(Vec<Link>, Vec<PathBuf>)> {
    let (mut links, mut forged) = (Vec::new(), Vec::new());
    for entry in file::optional(fs::read_dir(root.0.join(FOLDER)))?.into_iter().flatten() {
        let path = entry?.path();
        if path.extension().is_none_or(|kind| kind != "json") {
            continue;
        }
        let json = fs::read(&path)?;
        let is_signed = fs::read(path.with_extension("json.sig"))
            .is_ok_and(|signature| key.has_signed(&json, &signature));
        match serde_json::from_slice::<Marker>(&json) {
            Ok(marker) if is_signed && marker.marker_version == MARKER_VERSION => {
                links.extend(marker.records)
            }
            _ => forged.push(path),
        }
    }
    Ok((links, forged))
}

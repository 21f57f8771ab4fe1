//! The signed markers that take the place of pruned records in the chain.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use agentd_core::units::Timestamp;
use agentd_host::file;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::link::Link;
use crate::root::AuditRoot;

/// No profile can have this name.
const FOLDER: &str = ".pruned";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Marker {
    marker_version: u32,
    pruned_timestamp: Timestamp,
    /// `keep_records`, or the uid of the operator.
    by: String,
    records: Vec<Link>,
}

#[derive(Default)]
pub struct Markers {
    /// The links of all pruned records.
    pub links: Vec<Link>,
    /// The markers that the key has not signed.
    pub forged: Vec<PathBuf>,
}

/// The marker is on disk when this returns.
pub fn write(root: &AuditRoot, key: &Key, links: &[Link], by: &str, now: Timestamp) -> Result<()> {
    let Some(first) = links.first() else { return Ok(()) };
    let json = crate::json::pretty(&Marker {
        marker_version: VERSION,
        pruned_timestamp: now,
        by: by.into(),
        records: links.into(),
    });

    let folder = root.path().join(FOLDER);
    fs::create_dir_all(&folder)?;

    let path = folder.join(format!("{}-{}.json", now.micros(), first.sequence));
    file::replace_durably(&signature_of(&path), 0o444, key.sign(&json)?.as_bytes())?;
    file::replace_durably(&path, 0o444, &json)?;
    Ok(())
}

pub fn read(root: &AuditRoot, key: &Key) -> io::Result<Markers> {
    let mut markers = Markers::default();
    let Some(entries) = file::optional(fs::read_dir(root.path().join(FOLDER)))? else {
        return Ok(markers);
    };

    for entry in entries {
        let path = entry?.path();
        if path.extension().is_none_or(|kind| kind != "json") {
            continue;
        }

        let json = fs::read(&path)?;
        let signature = fs::read(signature_of(&path)).unwrap_or_default();
        let is_signed = key.has_signed(&json, &signature);
        match serde_json::from_slice::<Marker>(&json) {
            Ok(marker) if is_signed && marker.marker_version == VERSION => {
                markers.links.extend(marker.records);
            }
            _ => markers.forged.push(path),
        }
    }
    Ok(markers)
}

fn signature_of(marker: &Path) -> PathBuf {
    marker.with_extension("json.sig")
}

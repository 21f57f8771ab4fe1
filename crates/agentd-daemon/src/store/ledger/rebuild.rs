//! Makes a new ledger from the records and the sessions' folders.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use agentd_audit::AuditRoot;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_host::file::optional;
use anyhow::{Context, Result};
use rusqlite::Connection;

use super::{Entry, connect, put};
use crate::store::state_dir::StateDir;

/// `known` are entries that the running daemon is sure of.
pub fn rebuild(
    state: &StateDir,
    audit: &AuditRoot,
    known: &HashMap<SessionId, Entry>,
) -> Result<Connection> {
    let path = state.ledger();
    let mut entries: Vec<Entry> = gather(state, audit, known)?.into_values().collect();
    entries.sort_by_key(|entry| entry.summary.queued_timestamp);
    let write = || -> Result<()> {
        // Under another name, so that half a rebuild is never taken for a ledger.
        let draft = path.with_extension("draft");
        remove_database(&draft)?;
        let mut connection = connect(&draft)?;
        let transaction = connection.transaction()?;
        entries.iter().try_for_each(|entry| put(&transaction, entry))?;
        transaction.commit()?;
        connection.close().map_err(|(_, error)| error)?;
        remove_database(&path)?;
        fs::rename(draft, &path)?;
        Ok(agentd_host::file::sync(state.root())?)
    };
    write().with_context(|| format!("cannot write the ledger {}", path.display()))?;
    if !entries.is_empty() {
        tracing::warn!(
            event = "ledger.rebuilt",
            sessions = entries.len(),
            "the ledger was lost or damaged, and has been rebuilt from the records"
        );
    }
    connect(&path)
}

fn gather(
    state: &StateDir,
    audit: &AuditRoot,
    known: &HashMap<SessionId, Entry>,
) -> Result<HashMap<SessionId, Entry>> {
    let ever_sealed: HashSet<SessionId> = agentd_audit::logged_links(state.root())?
        .into_iter()
        .flatten()
        .map(|link| link.session_id)
        .collect();
    let mut entries = HashMap::new();
    for folder in fs::read_dir(state.sessions())? {
        let request = fs::read(crate::store::state_dir::SessionDir(folder?.path()).request())
            .unwrap_or_default();
        entries.extend(
            serde_json::from_slice::<Entry>(&request)
                .map(|entry| (entry.summary.session_id, entry)),
        );
    }
    entries.retain(|id, _| !ever_sealed.contains(id));
    for mut summary in audit.summaries()? {
        let id = summary.session_id;
        // Without that folder, anyone who can write to the audit root could have a record signed.
        let is_unfinished = !ever_sealed.contains(&id) && state.session(id).0.exists();
        let phase = if is_unfinished {
            // If it was in fact sealed, the chain finds that by the signature.
            (summary.result, summary.seal) = (None, None);
            if summary.was_prepared() { Phase::Running } else { Phase::Preparing }
        } else if summary.result.is_some() && summary.seal.is_some() {
            Phase::Sealed
        } else {
            continue;
        };
        entries.insert(id, Entry { phase, summary, not_before: None, publication: None });
    }
    entries.extend(known.clone());
    Ok(entries)
}

fn remove_database(path: &Path) -> std::io::Result<()> {
    for suffix in ["-wal", "-shm", ""] {
        let mut name = PathBuf::from(path);
        name.as_mut_os_string().push(suffix);
        optional(fs::remove_file(name))?;
    }
    Ok(())
}

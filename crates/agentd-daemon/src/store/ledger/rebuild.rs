//! Makes the ledger's sessions anew, from the records and the sessions' folders.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use agentd_audit::{AuditRoot, Finding, Survey};
use agentd_core::concern::Concern;
use agentd_core::lifecycle::Phase;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::notice::{Occasion, question_notice};
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_host::file;
use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use rusqlite::Connection;

use super::entry::Entry;
use super::sessions::{self, Damaged};
use super::unreadable::{Reporter, UnreadableSession};
use super::{concerns, database};
use crate::clock::now;
use crate::store::delayed_pushes;
use crate::store::state_dir::StateDir;

/// What a ledger is rebuilt from.
pub struct Sources {
    pub state: StateDir,
    pub audit: AuditRoot,
}

/// The sessions that have left the queue, as a running daemon knows them.
pub struct Known<'a> {
    pub entries: HashMap<SessionId, Entry>,
    pub unreadable: &'a [SessionId],
}

type Found = Result<Entry, Damaged>;

impl Sources {
    /// Replaces the database.
    pub fn rebuild(&self, known: Option<Known>, reporter: &Reporter) -> Result<Connection> {
        let mut found = self.read(self.queued_ids()?, self.audit.folders()?)?;
        if let Some(known) = known {
            // Any other request that does not parse is being written at this moment.
            found.retain(|id, session| match session {
                Err(damaged) => damaged.is_sealed || known.unreadable.contains(id),
                Ok(_) => true,
            });
            found.extend(known.entries.into_iter().map(|(id, entry)| (id, Ok(entry))));
        } else {
            for entry in found.values_mut().flatten() {
                self.reopen_if_not_concluded(entry);
            }
        }

        for (id, publication) in delayed_pushes::all(&self.state)? {
            if let Some(Ok(entry)) = found.get_mut(&id) {
                entry.publication = Some(publication);
            }
        }

        let mut found: Vec<Found> = found.into_values().collect();
        found.sort_by_cached_key(|session| self.arrival(session));

        let path = self.state.ledger();
        self.write(&found)
            .with_context(|| format!("cannot write the ledger {}", path.display()))?;

        if !found.is_empty() {
            tracing::warn!(
                event = "ledger.rebuilt",
                sessions = found.len(),
                "the ledger was lost or damaged, and has been rebuilt from the records"
            );
        }
        for damaged in found.iter().filter_map(|session| session.as_ref().err()) {
            reporter.session(&damaged.session);
        }
        database::open_or_create(&path)
    }

    /// Tries again what an earlier rebuild could not read. The file may have been restored since,
    /// or agentd upgraded.
    pub fn retry_placeholders(&self, connection: &Connection, reporter: &Reporter) -> Result<()> {
        let placeholders = sessions::placeholders(connection)?;
        if placeholders.is_empty() {
            return Ok(());
        }

        let mut requests = Vec::new();
        let mut records = Vec::new();
        for Damaged { session, profile, .. } in &placeholders {
            match profile {
                Some(profile) => records.push((profile.clone(), session.id)),
                None => requests.push(session.id),
            }
        }
        let found = self.read(requests, records)?;

        for Damaged { session, profile, .. } in &placeholders {
            let holds_work = profile.is_some() && self.state.session(session.id).0.exists();
            match found.get(&session.id) {
                Some(Ok(entry)) => sessions::put(connection, entry)?,
                Some(Err(damaged)) => reporter.session(&damaged.session),
                None if holds_work => reporter.session(session),
                // The operator has deleted the file.
                None => sessions::delete(connection, &[session.id])?,
            }
        }
        Ok(())
    }

    /// A session's folder goes once its successor is stored. With the folder still there, that may
    /// not have happened, and concluding it again does no harm.
    fn reopen_if_not_concluded(&self, entry: &mut Entry) {
        if let Some(result) = &entry.summary.result
            && result.may_go_on()
            && self.state.session(entry.summary.session_id).0.exists()
        {
            entry.phase = Phase::Ended(result.ending.clone());
        }
    }

    fn queued_ids(&self) -> Result<Vec<SessionId>> {
        let mut ids = Vec::new();
        for folder in fs::read_dir(self.state.sessions())? {
            ids.extend(
                folder?.file_name().to_str().and_then(|name| name.parse::<SessionId>().ok()),
            );
        }
        Ok(ids)
    }

    fn read(
        &self,
        requests: Vec<SessionId>,
        records: Vec<(ProfileName, SessionId)>,
    ) -> Result<HashMap<SessionId, Found>> {
        let survey = Survey::open(self.state.root(), self.audit.clone())?;
        let mut found = HashMap::new();

        for id in requests {
            if !survey.was_ever_sealed(id)
                && let Some(request) = self.read_request(id)
            {
                found.insert(id, request);
            }
        }

        // A record counts for more than a request, even a damaged one: its command may have run.
        let has_begun = |id| self.state.session(id).0.exists();
        for (profile, id, finding) in survey.examine(records, has_begun) {
            found.insert(id, from_record(profile, id, finding));
        }
        Ok(found)
    }

    fn read_request(&self, id: SessionId) -> Option<Found> {
        let path = self.state.session(id).request();
        let json = file::optional(fs::read(&path)).transpose()?;
        let entry = json.and_then(|json| Ok(serde_json::from_slice(&json)?));

        Some(entry.map_err(|error| {
            let cause = format!(
                "{} cannot be read: {error}; mend or delete it, and restart the daemon",
                path.display()
            );
            Damaged { session: UnreadableSession { id, cause }, profile: None, is_sealed: false }
        }))
    }

    /// Of a damaged session, only its folder's date is left to go by.
    fn arrival(&self, session: &Found) -> Option<Timestamp> {
        match session {
            Ok(entry) => Some(entry.summary.queued_timestamp),
            Err(Damaged { session, profile: Some(profile), .. }) => {
                modified(self.audit.record(profile, session.id).path())
            }
            Err(Damaged { session, .. }) => modified(&self.state.session(session.id).0),
        }
    }

    fn write(&self, found: &[Found]) -> Result<()> {
        // Under another name, so that half a rebuild is never taken for a ledger.
        let path = self.state.ledger();
        let draft = path.with_extension("draft");
        database::remove(&draft)?;

        let mut connection = database::open_or_create(&draft)?;
        let transaction = connection.transaction()?;
        for session in found {
            match session {
                Ok(entry) => sessions::put(&transaction, entry)?,
                Err(damaged) => sessions::put_placeholder(&transaction, damaged)?,
            }
        }
        for concern in found.iter().flatten().filter_map(question_for_parent) {
            concerns::put(&transaction, &concern)?;
        }
        transaction.commit()?;
        connection.close().map_err(|(_, error)| error)?;

        database::remove(&path)?;
        fs::rename(draft, &path)?;
        Ok(file::sync(self.state.root())?)
    }
}

/// Nothing says whether the parent of a child that is parked with a question has heard of that.
fn question_for_parent(Entry { summary, hold, .. }: &Entry) -> Option<Concern> {
    let (_, question) = hold.as_ref()?.question()?;
    let text = question_notice(summary.task_id(), question);
    let concern = Concern::of(summary, Occasion::Question, &text, now())?;
    Some(Concern { session_id: summary.previous()?, ..concern })
}

fn from_record(profile: ProfileName, id: SessionId, finding: Finding) -> Found {
    let is_sealed = matches!(finding, Finding::Sealed(_));

    match finding {
        Finding::Sealed(Ok(summary)) => Ok(Entry::new(Phase::Sealed, summary)),
        Finding::Unfinished(Ok(summary)) => {
            let phase = if summary.was_prepared() { Phase::Running } else { Phase::Preparing };
            // If it was in fact sealed, the chain finds that by the signature.
            Ok(Entry::new(phase, Summary { result: None, seal: None, ..summary }))
        }
        Finding::Sealed(Err(damage)) | Finding::Unfinished(Err(damage)) => {
            let cause = format!(
                "its record's {damage}; see agentd audit verify, restore the file, and restart the \
                 daemon"
            );
            let session = UnreadableSession { id, cause };
            Err(Damaged { session, profile: Some(profile), is_sealed })
        }
    }
}

fn modified(folder: &Path) -> Option<Timestamp> {
    let time = folder.metadata().ok()?.modified().ok()?;
    Some(DateTime::<Utc>::from(time).into())
}

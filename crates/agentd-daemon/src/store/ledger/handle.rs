//! The ledger as the rest of the daemon uses it. Every write is on disk when it returns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use agentd_audit::AuditRoot;
use agentd_core::lifecycle::{Phase, State};
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Filter, SkippedFire, Spending};
use agentd_protocol::notice::Notice;
use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDate, Utc};
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use rusqlite::Connection;
use tokio::sync::Notify;

use super::change::Change;
use super::entry::Entry;
use super::outbox::{self, OutboxItem};
use super::rebuild::{Known, Sources};
use super::sessions::{self, Stored};
use super::unreadable::{Reporter, UnreadableSession};
use super::{database, fires, spending};
use crate::refusal::Refusal;
use crate::store::state_dir::StateDir;

pub const PAGE_ENTRIES: usize = 200;

type Rows<T> = Vec<Result<T, UnreadableSession>>;

/// Lists leave out a session that cannot be read. Asking for that one is an error.
#[derive(Clone)]
pub struct Ledger {
    /// Held across syncs and rebuilds, so a task must be able to wait for it without its thread.
    connection: Arc<tokio::sync::Mutex<Connection>>,
    shared: Arc<Shared>,
}

/// What needs no turn at the connection.
struct Shared {
    sources: Sources,
    reporter: Arc<Reporter>,
    /// Every entry that has left the queue and is not sealed, so that a rebuild under a running
    /// daemon loses none. It is never locked for longer than a look or a change takes.
    started: Mutex<HashMap<SessionId, Entry>>,
    unreadable_unfinished: Vec<SessionId>,
    changes: Notify,
}

impl Ledger {
    pub fn open(state: StateDir, audit: AuditRoot) -> Result<Self> {
        let sources = Sources { state, audit };
        let reporter = Arc::new(Reporter::default());
        let (connection, stored) = open_or_rebuild(&sources, &reporter)?;

        let mut started = HashMap::new();
        let mut unreadable_unfinished = Vec::new();
        for session in stored {
            match session {
                Ok(entry) => {
                    started.insert(entry.summary.session_id, entry);
                }
                Err(unreadable) => {
                    reporter.session(&unreadable);
                    unreadable_unfinished.push(unreadable.id);
                }
            }
        }

        let started = Mutex::new(started);
        Ok(Self {
            connection: Arc::new(connection.into()),
            shared: Arc::new(Shared {
                sources,
                reporter,
                started,
                unreadable_unfinished,
                changes: Notify::new(),
            }),
        })
    }

    /// Every session that is not sealed, held ones too, in pages and in the order of arrival.
    pub async fn unfinished(&self) -> Result<impl Stream<Item = Result<Vec<Entry>>> + use<>> {
        Ok(self.in_pages(self.with(sessions::unfinished_ids).await?))
    }

    pub async fn count_unfinished(&self) -> Result<usize> {
        self.with(sessions::count_unfinished).await
    }

    /// The sessions that are not sealed, and could not be read at start-up. Nothing drives them,
    /// but their folders and containers hold work, and are not leftovers.
    pub fn unreadable_unfinished(&self) -> &[SessionId] {
        &self.shared.unreadable_unfinished
    }

    /// Whether any query since start-up has met a session that cannot be read.
    pub fn has_met_unreadable_session(&self) -> bool {
        self.shared.reporter.has_reported_session()
    }

    /// The unfinished sessions that have left the queue, oldest first.
    pub fn started(&self) -> Vec<Entry> {
        let mut all: Vec<Entry> = self.shared.started.lock().unwrap().values().cloned().collect();
        all.sort_by_key(|entry| entry.summary.queued_timestamp);
        all
    }

    /// `None` while the session is in the queue, and once it is sealed.
    pub fn unfinished_entry(&self, id: SessionId) -> Option<Entry> {
        self.shared.started.lock().unwrap().get(&id).cloned()
    }

    /// The entry of a session that leaves the queue now.
    pub async fn start(&self, id: SessionId) -> Result<Entry> {
        let entry = self.get(id).await?.context("the session is gone from the ledger")?;
        self.shared.started.lock().unwrap().insert(id, entry.clone());
        Ok(entry)
    }

    /// Of the sessions that have [started](Self::started).
    pub fn states(&self) -> Vec<State> {
        let started = self.shared.started.lock().unwrap();
        started.values().map(|entry| entry.phase.state()).collect()
    }

    /// Adds or replaces the entries, all or none.
    pub async fn put(&self, entries: Vec<Entry>) -> Result<()> {
        self.commit(Change::of(entries)).await
    }

    pub async fn put_with_notices(
        &self,
        entries: Vec<Entry>,
        notices: Vec<OutboxItem>,
    ) -> Result<()> {
        self.commit(Change { notices, ..Change::of(entries) }).await
    }

    pub async fn commit(&self, change: Change) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        self.with(move |connection| {
            change.write(connection)?;
            shared.changes.notify_one();

            let mut started = shared.started.lock().unwrap();
            for entry in &change.entries {
                match entry.phase {
                    Phase::Queued | Phase::Sealed => started.remove(&entry.summary.session_id),
                    _ => started.insert(entry.summary.session_id, entry.clone()),
                };
            }
            Ok(())
        })
        .await
    }

    /// Oldest first.
    pub async fn get_all(&self, ids: Vec<SessionId>) -> Result<Vec<Entry>> {
        self.readable(move |connection| sessions::with_ids(connection, &ids)).await
    }

    /// The session that a person means: by its id, a prefix of that, or `last`.
    pub async fn named(&self, name: &str) -> Result<Entry, Refusal> {
        let mut found = self.matching(name).await?;
        match (found.pop(), found.is_empty()) {
            (Some(entry), true) => Ok(entry),
            (Some(_), false) => Err(Refusal::Invalid(format!(
                "more than one session starts with {name}; give more of the id"
            ))),
            (None, _) => Err(Refusal::Unknown(format!(
                "there is no session {name}; agentd ps --all lists them, and agentd search finds \
                 a task by its key or title"
            ))),
        }
    }

    /// A session of the task that a person means. 0.1.0 made each retry a task of its own, and of
    /// those only the last is.
    pub async fn named_task(&self, name: &str) -> Result<Entry, Refusal> {
        let mut entry = self.named(name).await?;
        while let (None, Some(next)) = (entry.summary.task.task_id, &entry.next) {
            entry = self.named(&next.id.to_string()).await?;
        }
        Ok(entry)
    }

    /// Up to two entries whose id starts with `prefix`, or the newest for `last`.
    async fn matching(&self, prefix: &str) -> Result<Vec<Entry>> {
        let found = self.find(prefix).await?;
        Ok(found.into_iter().collect::<Result<_, _>>()?)
    }

    pub async fn get(&self, id: SessionId) -> Result<Option<Entry>> {
        Ok(self.matching(&id.to_string()).await?.pop())
    }

    /// From `parent` back to the session that holds the work to carry on: a resume that never got
    /// to run holds none. `None` stands for a record that is gone, or cannot be read.
    pub async fn lineage(
        &self,
        mut parent: Option<SessionId>,
    ) -> Result<Vec<(SessionId, Option<Summary>)>> {
        let mut lineage = Vec::new();
        while let Some(id) = parent {
            let found = self.find(&id.to_string()).await?.pop();
            let summary = found.and_then(Result::ok).map(|entry| entry.summary);
            parent = match &summary {
                Some(summary) if !summary.was_prepared() => summary.parent,
                _ => None,
            };
            lineage.push((id, summary));
        }
        Ok(lineage)
    }

    /// Oldest first.
    pub async fn list(&self, filter: Filter) -> Result<Vec<Entry>> {
        self.pages(filter).await?.try_concat().await
    }

    /// Like `list`, a little at a time, so that a long history holds up no session and takes no
    /// memory. No page is empty.
    pub async fn pages(
        &self,
        filter: Filter,
    ) -> Result<impl Stream<Item = Result<Vec<Entry>>> + use<>> {
        let newest_first = self.with(move |connection| sessions::ids(connection, &filter)).await?;
        Ok(self.in_pages(newest_first))
    }

    fn in_pages(
        &self,
        newest_first: Vec<SessionId>,
    ) -> impl Stream<Item = Result<Vec<Entry>>> + use<> {
        let pages: Vec<Vec<SessionId>> =
            newest_first.chunks(PAGE_ENTRIES).rev().map(Vec::from).collect();

        let ledger = self.clone();
        let read_page = move |ids: Vec<SessionId>| {
            let ledger = ledger.clone();
            async move { ledger.get_all(ids).await }
        };
        stream::iter(pages).then(read_page).try_filter(|page| future::ready(!page.is_empty()))
    }

    /// The commit of the last success with the same profile, repository and ref as `like`.
    pub async fn last_successful_commit(&self, like: &Summary) -> Result<Option<String>> {
        let like = like.clone();
        let mut found =
            self.readable(move |connection| sessions::last_success(connection, &like)).await?;
        Ok(found.pop().and_then(|entry| entry.summary.commit))
    }

    /// The sessions whose push waits for approval, is under way or has failed.
    pub async fn unpublished(&self) -> Result<Vec<Entry>> {
        self.readable(sessions::unpublished).await
    }

    /// A session that cannot be read is not among them, and so is never pruned.
    pub async fn ended_before(&self, time: Timestamp) -> Result<Vec<SessionId>> {
        self.readable(move |connection| sessions::ended_before(connection, time)).await
    }

    pub async fn forget(&self, ids: Vec<SessionId>) -> Result<()> {
        self.in_transaction(move |connection| sessions::delete(connection, &ids)).await?;
        self.shared.changes.notify_one();
        Ok(())
    }

    /// Returns once a session has changed since it last returned. It serves one caller.
    pub async fn changed(&self) {
        self.shared.changes.notified().await;
    }

    pub async fn spending(&self, since: NaiveDate) -> Result<Vec<Spending>> {
        self.with(move |connection| spending::by_day_and_profile(connection, since)).await
    }

    pub async fn last_fires(&self) -> Result<HashMap<ProfileName, DateTime<Utc>>> {
        self.with(fires::last).await
    }

    pub async fn note_fires(&self, due: Vec<(ProfileName, DateTime<Utc>)>) -> Result<()> {
        self.in_transaction(move |connection| fires::put_last(connection, &due)).await
    }

    pub async fn note_skipped(&self, fire: SkippedFire) -> Result<()> {
        self.in_transaction(move |connection| fires::put_skipped(connection, &fire)).await
    }

    /// Oldest first.
    pub async fn skipped(&self) -> Result<Vec<SkippedFire>> {
        let shared = Arc::clone(&self.shared);
        self.with(move |connection| fires::skipped(connection, &shared.reporter)).await
    }

    /// The next notice for the receiver at `place` among `receivers`, with its position. That
    /// includes those for a receiver that stood there before its settings were mended.
    pub async fn next_notice(
        &self,
        receivers: &[String],
        place: usize,
    ) -> Result<Option<(i64, Notice)>> {
        let shared = Arc::clone(&self.shared);
        let receivers = receivers.to_vec();
        self.with(move |connection| outbox::next(connection, &receivers, place, &shared.reporter))
            .await
    }

    pub async fn settle_notice(&self, position: i64, was_delivered: bool) -> Result<()> {
        self.with(move |connection| outbox::settle(connection, position, was_delivered)).await
    }

    /// Returns how many there were.
    pub async fn drop_notices_before(&self, time: Timestamp) -> Result<usize> {
        self.with(move |connection| outbox::drop_before(connection, time)).await
    }

    async fn find(&self, prefix: &str) -> Result<Vec<Stored>> {
        let prefix = prefix.trim().to_lowercase();
        let query = move |connection: &Connection| match prefix.as_str() {
            "" => Ok(Vec::new()),
            "last" => sessions::newest(connection),
            _ => sessions::with_prefix(connection, &prefix),
        };
        self.reporting(query).await
    }

    pub(super) fn reporter(&self) -> Arc<Reporter> {
        Arc::clone(&self.shared.reporter)
    }

    /// The rows of `query` that parse.
    pub(super) async fn readable<T: Send + 'static>(
        &self,
        query: impl Fn(&Connection) -> Result<Rows<T>> + Send + 'static,
    ) -> Result<Vec<T>> {
        Ok(self.reporting(query).await?.into_iter().flatten().collect())
    }

    pub(super) async fn reporting<T: Send + 'static>(
        &self,
        query: impl Fn(&Connection) -> Result<Rows<T>> + Send + 'static,
    ) -> Result<Rows<T>> {
        let rows = self.with(query).await?;
        for unreadable in rows.iter().filter_map(|row| row.as_ref().err()) {
            self.shared.reporter.session(unreadable);
        }
        Ok(rows)
    }

    pub(super) async fn in_transaction(
        &self,
        work: impl Fn(&Connection) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.with(move |connection| {
            let transaction = connection.unchecked_transaction()?;
            work(&transaction)?;
            Ok(transaction.commit()?)
        })
        .await
    }

    /// If `work` finds the database corrupt, that is rebuilt, and `work` done again.
    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let shared = Arc::clone(&self.shared);

        let done = agentd_host::blocking(move || match work(&connection) {
            Err(error) if database::is_corruption(&error) => {
                // Closing deletes the log by name, so it must come before there is a new one.
                *connection = Connection::open_in_memory()?;
                *connection = shared.rebuild()?;
                work(&connection)
            }
            result => result,
        });
        done.await.context("cannot use the ledger")
    }
}

impl Shared {
    fn rebuild(&self) -> Result<Connection> {
        let entries = self.started.lock().unwrap().clone();
        let known = Known { entries, unreadable: &self.unreadable_unfinished };
        self.sources.rebuild(Some(known), &self.reporter)
    }
}

/// Also returns the started sessions, since reading them may be what shows the damage.
fn open_or_rebuild(sources: &Sources, reporter: &Reporter) -> Result<(Connection, Vec<Stored>)> {
    let path = sources.state.ledger();
    let open = || -> Result<Option<(Connection, Vec<Stored>)>> {
        let Some(connection) = database::open_existing(&path)? else { return Ok(None) };
        sources.retry_placeholders(&connection, reporter)?;
        let unfinished = sessions::started(&connection)?;
        Ok(Some((connection, unfinished)))
    };

    match open() {
        Ok(Some(opened)) => Ok(opened),
        Err(error) if !database::is_corruption(&error) => {
            Err(error.context(format!("cannot open the ledger {}", path.display())))
        }
        Ok(None) | Err(_) => {
            let connection = sources.rebuild(None, reporter)?;
            let unfinished = sessions::started(&connection)?;
            Ok((connection, unfinished))
        }
    }
}

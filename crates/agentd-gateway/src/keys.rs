//! The values of a session's brokered credentials, which may change while it runs.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use agentd_core::mask::Masker;
use agentd_core::names::VariableName;
use agentd_core::secret::NamedSecret;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

/// The least time between two readings, because a session can cause them.
const PAUSE: Duration = Duration::from_secs(1);
/// Each value must be masked from then on, so the pause grows by itself for every so many.
const VALUES_FOR_EACH_PAUSE: usize = 16;

/// Where the values come from.
pub trait Sources: Send + Sync {
    /// Logs why, if there is no value.
    fn read<'a>(&'a self, name: &'a VariableName) -> BoxFuture<'a, Option<NamedSecret>>;

    /// Whether the config has been reloaded since this was last asked.
    fn were_reloaded(&self) -> bool;
}

pub struct Keys {
    sources: Box<dyn Sources>,
    /// For each credential, when it may next be read. Whoever reads it holds the lock.
    next_reads: BTreeMap<VariableName, tokio::sync::Mutex<Instant>>,
    state: Mutex<State>,
}

struct State {
    latest: BTreeMap<VariableName, Reading>,
    reloaded: Option<Instant>,
    /// Every brokered value so far, since one that was replaced may still be valid.
    brokered: Vec<NamedSecret>,
    others: Vec<NamedSecret>,
    for_replies: Masker,
    for_record: Masker,
}

#[derive(Clone)]
struct Reading {
    began: Instant,
    /// After a failure, the value before it.
    value: Option<NamedSecret>,
}

impl Keys {
    pub(crate) fn new<'a>(
        names: impl Iterator<Item = &'a VariableName>,
        sources: Box<dyn Sources>,
    ) -> Self {
        let nothing = Masker::new(&[]);
        Self {
            sources,
            next_reads: names.map(|name| (name.clone(), Instant::now().into())).collect(),
            state: Mutex::new(State {
                latest: BTreeMap::new(),
                reloaded: None,
                brokered: Vec::new(),
                others: Vec::new(),
                for_replies: nothing.clone(),
                for_record: nothing,
            }),
        }
    }

    /// Takes values that have just been read.
    pub fn insert(&self, values: Vec<NamedSecret>) {
        let mut state = self.state.lock().unwrap();
        for value in values {
            state.note(&value.name.clone(), Instant::now(), Some(value));
        }
    }

    /// Reads each credential that has no value yet.
    pub async fn read_missing(&self) {
        futures_util::future::join_all(self.next_reads.keys().map(|name| self.value(name))).await;
    }

    /// Takes the secrets that are not brokered, to keep them out of the record too.
    pub fn also_mask(&self, others: Vec<NamedSecret>) {
        let mut state = self.state.lock().unwrap();
        for secret in others {
            if !state.others.contains(&secret) {
                state.others.push(secret);
            }
        }
        state.update_record_masker();
    }

    /// Every value that the brokered credentials have had.
    pub fn brokered(&self) -> Vec<NamedSecret> {
        self.state.lock().unwrap().brokered.clone()
    }

    /// For whatever the session puts into its record.
    pub fn masker(&self) -> Masker {
        self.state.lock().unwrap().for_record.clone()
    }

    /// For replies, which may hold what the session has anyway.
    pub(crate) fn reply_masker(&self) -> Masker {
        self.state.lock().unwrap().for_replies.clone()
    }

    /// The value to send. It is read first if there is none, or if the config has been reloaded.
    pub(crate) async fn value(&self, name: &VariableName) -> Option<NamedSecret> {
        let reloaded = self.last_reload();
        let Some(Reading { began, value: Some(value) }) = self.latest(name) else {
            return self.read_after(name, Instant::now()).await;
        };
        match reloaded {
            Some(reloaded) if began < reloaded => self.read_after(name, reloaded).await,
            _ => Some(value),
        }
    }

    /// The value to try after a server has refused one. It may be the same.
    pub(crate) async fn replacement(&self, refused: &NamedSecret) -> NamedSecret {
        let value = match self.latest(&refused.name).and_then(|reading| reading.value) {
            Some(newer) if newer != *refused => Some(newer),
            _ => self.read_after(&refused.name, Instant::now()).await,
        };
        value.unwrap_or_else(|| refused.clone())
    }

    /// Requests that wait together share one reading, if it began at `moment` or later.
    async fn read_after(&self, name: &VariableName, moment: Instant) -> Option<NamedSecret> {
        let mut next_read = self.next_reads.get(name)?.lock().await;
        if self.latest(name).is_none_or(|reading| reading.began < moment) {
            tokio::time::sleep_until(*next_read).await;
            let began = Instant::now();
            *next_read = began + self.pause();

            let value = self.sources.read(name).await;
            self.state.lock().unwrap().note(name, began, value);
        }
        self.latest(name)?.value
    }

    fn pause(&self) -> Duration {
        let values = self.state.lock().unwrap().brokered.len();
        PAUSE * (1 + values / VALUES_FOR_EACH_PAUSE) as u32
    }

    fn latest(&self, name: &VariableName) -> Option<Reading> {
        self.state.lock().unwrap().latest.get(name).cloned()
    }

    fn last_reload(&self) -> Option<Instant> {
        let mut state = self.state.lock().unwrap();
        if self.sources.were_reloaded() {
            state.reloaded = Some(Instant::now());
        }
        state.reloaded
    }
}

impl State {
    fn note(&mut self, name: &VariableName, began: Instant, value: Option<NamedSecret>) {
        if let Some(value) = &value
            && !self.brokered.contains(value)
        {
            self.brokered.push(value.clone());
            self.for_replies = Masker::new(&self.brokered);
            self.update_record_masker();
        }

        let earlier = self.latest.remove(name).and_then(|reading| reading.value);
        self.latest.insert(name.clone(), Reading { began, value: value.or(earlier) });
    }

    fn update_record_masker(&mut self) {
        self.for_record = if self.others.is_empty() {
            self.for_replies.clone()
        } else {
            Masker::new(&[&self.others[..], &self.brokered].concat())
        };
    }
}

//! The sessions that have left the queue and are not sealed, and queued ones that a client follows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use agentd_core::names::SessionId;
use tokio::sync::watch;

use super::status::Live;

#[derive(Default)]
pub struct LiveSessions {
    sessions: Mutex<HashMap<SessionId, Arc<Live>>>,
    /// Each client that follows a session holds a receiver.
    feeds: watch::Sender<()>,
}

impl LiveSessions {
    pub fn get(&self, id: SessionId) -> Option<Arc<Live>> {
        self.sessions.lock().unwrap().get(&id).cloned()
    }

    pub fn get_or_add(&self, id: SessionId) -> Arc<Live> {
        Arc::clone(self.sessions.lock().unwrap().entry(id).or_default())
    }

    pub fn remove(&self, id: SessionId) {
        self.sessions.lock().unwrap().remove(&id);
    }

    /// Of a session that has started. One that has been sealed since counts too.
    pub fn is_stopping(&self, id: SessionId) -> bool {
        self.get(id).is_none_or(|live| live.stopped_by().is_some())
    }

    pub fn is_connected(&self, id: SessionId) -> bool {
        self.get(id).is_some_and(|live| live.is_connected())
    }

    pub fn is_any_connected(&self) -> bool {
        self.sessions.lock().unwrap().values().any(|live| live.is_connected())
    }

    /// A feed is open until this is dropped.
    pub fn open_feed(&self) -> watch::Receiver<()> {
        self.feeds.subscribe()
    }

    pub async fn feeds_closed(&self) {
        self.feeds.closed().await;
    }
}

//! The threads of one site, and which of them need attention.

use std::collections::{BTreeMap, HashSet, VecDeque};

use agentd_core::forge::{Key, Thread};
use agentd_core::task::TaskId;
use anyhow::Result;
use uuid::Uuid;

use crate::store::threads::ThreadStore;

pub struct Agenda {
    pub store: ThreadStore,
    /// Dormant ones are only on disk.
    active: BTreeMap<Key, Thread>,
    order: VecDeque<Key>,
    items: BTreeMap<Key, Item>,
    /// They wait for the next look.
    put_off: HashSet<Key>,
}

/// Why a thread needs attention.
#[derive(Clone, Copy, Default)]
pub struct Item {
    /// Something may have happened on the forge.
    pub is_stale: bool,
    /// This task of the thread's has changed.
    pub task: Option<TaskId>,
}

impl Agenda {
    /// Every active thread needs attention at first, since its task may have changed unseen.
    pub async fn load(store: ThreadStore) -> Result<Self> {
        let active: BTreeMap<_, _> =
            store.active().await?.into_iter().map(|it| (it.key, it)).collect();
        let order = active.keys().copied().collect();
        let items = active.keys().map(|key| (*key, Item::default())).collect();
        Ok(Self { store, active, order, items, put_off: HashSet::new() })
    }

    pub fn active(&self) -> impl Iterator<Item = &Thread> {
        self.active.values()
    }

    pub fn get_or_new(&self, key: Key) -> Result<Thread> {
        match self.active.get(&key) {
            Some(thread) => Ok(thread.clone()),
            None => Ok(self.store.get(key)?.unwrap_or_else(|| Thread::new(key, Uuid::new_v4()))),
        }
    }

    pub async fn put(&mut self, thread: &Thread) -> Result<()> {
        if self.active.get(&thread.key) == Some(thread) {
            return Ok(());
        }
        self.store.put(thread.clone()).await?;

        if thread.is_dormant() {
            self.active.remove(&thread.key);
        } else {
            self.active.insert(thread.key, thread.clone());
        }
        Ok(())
    }

    pub fn note_stale(&mut self, key: Key) {
        self.item(key).is_stale = true;
    }

    pub fn note_task(&mut self, key: Key, task: TaskId) {
        self.item(key).task = Some(task);
        self.put_off.remove(&key);
    }

    pub fn has_stale(&self) -> bool {
        self.items.values().any(|item| item.is_stale)
    }

    pub fn take_next(&mut self) -> Option<(Key, Item)> {
        let place = self.order.iter().position(|key| !self.put_off.contains(key))?;
        self.items.remove_entry(&self.order.remove(place)?)
    }

    /// It goes to the back, so that a thread which keeps failing holds up no other.
    pub fn put_off(&mut self, key: Key, item: Item) {
        *self.item(key) = item;
        self.put_off.insert(key);
    }

    pub fn take_up_again(&mut self) {
        self.put_off.clear();
    }

    fn item(&mut self, key: Key) -> &mut Item {
        self.items.entry(key).or_insert_with(|| {
            self.order.push_back(key);
            Item::default()
        })
    }
}

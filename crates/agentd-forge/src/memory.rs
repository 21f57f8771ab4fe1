//! A map of limited size, which forgets what has been unused the longest.

use std::collections::VecDeque;
use std::sync::Mutex;

const MAX_ENTRIES: usize = 2048;
const MAX_BYTES: usize = 8 << 20;

/// The entry that was used last is at the back.
pub struct Memory<K, V>(Mutex<VecDeque<Entry<K, V>>>);

struct Entry<K, V> {
    key: K,
    value: V,
    bytes: usize,
}

impl<K: PartialEq, V: Clone> Memory<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut entries = self.0.lock().unwrap();
        let at = entries.iter().position(|entry| entry.key == *key)?;
        let entry = entries.remove(at)?;
        let value = entry.value.clone();
        entries.push_back(entry);
        Some(value)
    }

    /// `bytes` is what the value holds on the heap.
    pub fn put(&self, key: K, value: V, bytes: usize) {
        let mut entries = self.0.lock().unwrap();
        entries.retain(|entry| entry.key != key);
        if bytes > MAX_BYTES {
            return;
        }

        entries.push_back(Entry { key, value, bytes });
        let mut total: usize = entries.iter().map(|entry| entry.bytes).sum();
        while (total > MAX_BYTES || entries.len() > MAX_ENTRIES)
            && let Some(oldest) = entries.pop_front()
        {
            total -= oldest.bytes;
        }
    }

    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().unwrap().retain(|entry| entry.key != *key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_unused_the_longest_makes_room() {
        let memory = Memory::new();
        memory.put("a", 1, MAX_BYTES / 2);
        memory.put("b", 2, MAX_BYTES / 2);
        assert_eq!(memory.get(&"a"), Some(1));
        memory.put("c", 3, 1);
        memory.put("too big", 4, MAX_BYTES + 1);

        let kept = ["a", "b", "c", "too big"].map(|key| memory.get(&key));
        assert_eq!(kept, [Some(1), None, Some(3), None]);
    }

    #[test]
    fn the_number_of_entries_is_limited_too() {
        let memory = Memory::new();
        (0..=MAX_ENTRIES).for_each(|key| memory.put(key, (), 0));
        assert_eq!((memory.get(&0), memory.get(&1)), (None, Some(())));
    }
}

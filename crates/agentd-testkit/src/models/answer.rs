//! A turn in one API's words.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

pub struct Answer {
    /// For a request that asks for no stream.
    pub whole: Value,
    pub events: Vec<Value>,
}

/// `text`, as a stream would deliver it.
pub fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(9).map(String::from_iter).collect()
}

pub fn call_id() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("call_{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

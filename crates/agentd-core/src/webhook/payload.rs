//! Reads what the forges keep in different places of a payload.

use serde_json::Value;

/// The texts at any of `pointers`.
pub fn texts<'a>(payload: &'a Value, pointers: &[&str]) -> Vec<&'a str> {
    pointers.iter().filter_map(|pointer| payload.pointer(pointer)?.as_str()).collect()
}

pub fn first_text<'a>(payload: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    texts(payload, pointers).first().copied()
}

/// The login of whoever caused the event.
pub fn sender(payload: &Value) -> Option<&str> {
    first_text(payload, &["/sender/login", "/user/username", "/user_username"])
}

pub fn is_same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

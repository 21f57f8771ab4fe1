//! Shows the conversation in short, on stderr.

use std::io::{self, Write};

use agentd_core::agent::{Call, Message, ToolResult};
use agentd_core::text::{count, shorten};
use serde_json::Value;

const RESULT_LINES: usize = 6;

pub fn warn(text: &str) {
    show(None, &format!("agentd: {text}"));
}

/// When it begins, so that the log shows what the agent is waiting for.
pub fn show_call(subagent: Option<&str>, call: &Call) {
    let arguments = call.object();
    let subject = shorten(subject_of(&arguments).unwrap_or_default(), 1000);
    show(subagent, format!("→ {} {subject}", call.name).trim_end());
}

/// The argument that says most about a call, or else its first text.
fn subject_of(arguments: &Value) -> Option<&str> {
    let known = ["command", "path", "task"].iter().find_map(|key| arguments[key].as_str());
    known.or_else(|| arguments.as_object()?.values().find_map(Value::as_str))
}

pub fn show_message(subagent: Option<&str>, message: &Message) {
    let text = match message {
        Message::Start { .. } => String::new(),
        Message::User { from, text } => format!("\n[{from}] {}", shorten(text, 2000)),
        // A reply without calls is the answer, which goes to stdout.
        Message::Assistant(reply) if reply.calls.is_empty() => "\n".into(),
        Message::Assistant(reply) => format!("\n{}", reply.text.trim()),
        Message::Summary { .. } => "\n[agentd] The conversation so far has been summarised.".into(),
        Message::Result(result) => first_lines(result),
    };
    show(subagent, &text);
}

fn first_lines(result: &ToolResult) -> String {
    let mark = if result.is_error { '!' } else { ' ' };
    let mut lines = result.text.lines();

    let mut shown = String::new();
    for line in lines.by_ref().take(RESULT_LINES) {
        shown += &format!("{mark} {}\n", shorten(line, 200));
    }

    let left_out = lines.count();
    if left_out > 0 {
        shown += &format!("{mark} … {}\n", count(left_out, "more line"));
    }
    shown
}

/// A subagent's lines are indented, and carry its name.
pub fn show(subagent: Option<&str>, text: &str) {
    let mut shown = String::new();
    for line in text.lines() {
        match subagent {
            None => shown += &format!("{line}\n"),
            Some(_) if line.is_empty() => {}
            Some(name) => shown += &format!("    {name} │ {line}\n"),
        }
    }
    let _ = io::stderr().write_all(shown.as_bytes());
}

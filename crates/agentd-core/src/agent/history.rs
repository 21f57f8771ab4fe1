//! What a model is shown of a conversation. The same lines give the same history, whether they
//! happen now or are read back for a resume.

use super::{Call, Message, Speaker};

/// Code and JSON take more tokens than prose, and an estimate had better be high.
const BYTES_PER_TOKEN: u64 = 3;
const IMAGE_TOKENS: u64 = 2000;

#[derive(Default)]
pub struct History {
    /// Only `User`, `Assistant` and `Result`.
    pub messages: Vec<Message>,
    /// The size of the next request, from the provider's last count.
    counted: Option<u64>,
}

impl History {
    pub fn add(&mut self, message: Message) {
        self.counted = match &message {
            Message::Start { .. } | Message::Summary { .. } => None,
            Message::Assistant(reply) if reply.usage.is_some_and(|usage| usage.total() > 0) => {
                reply.usage.map(|usage| usage.total())
            }
            other => self.counted.map(|tokens| tokens.saturating_add(estimate(other))),
        };
        match message {
            Message::Start { .. } => {}
            Message::Summary { text } => {
                self.messages.retain(|message| {
                    matches!(message, Message::User { from: Speaker::Task | Speaker::Operator, .. })
                });
                let text =
                    format!("A summary of your work so far, in place of its details:\n\n{text}");
                self.messages.push(Message::User { from: Speaker::Agentd, text });
            }
            message => self.messages.push(message),
        }
    }

    /// The calls of the last reply that have no result, as after a stop.
    pub fn unanswered(&self) -> Vec<Call> {
        let mut calls = Vec::new();
        for message in &self.messages {
            match message {
                Message::Assistant(reply) => calls.clone_from(&reply.calls),
                Message::Result(result) => calls.retain(|call| call.id != result.call_id),
                _ => {}
            }
        }
        calls
    }

    pub fn last_task(&self) -> Option<&str> {
        self.messages.iter().rev().find_map(|message| match message {
            Message::User { from: Speaker::Task, text } => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether a summary would have anything to replace.
    pub fn has_replies(&self) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::Assistant(_)))
    }

    /// `fixed_bytes` is the size of the instructions and the tools.
    pub fn needs_summary(&self, fixed_bytes: usize, context_window: u32) -> bool {
        let estimated = || {
            fixed_bytes as u64 / BYTES_PER_TOKEN + self.messages.iter().map(estimate).sum::<u64>()
        };
        self.has_replies()
            && self.counted.unwrap_or_else(estimated) >= u64::from(context_window) * 8 / 10
    }

    /// For a model to summarise.
    pub fn as_text(&self) -> String {
        self.messages.iter().map(|message| text_of(message) + "\n\n").collect()
    }
}

fn text_of(message: &Message) -> String {
    match message {
        Message::User { from, text } => format!("[{from}]\n{text}"),
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| format!("\n{} {}", call.name, call.arguments));
            format!("[you]\n{}{}", reply.text, calls.collect::<String>())
        }
        Message::Result(result) => format!("[result]\n{}", result.text),
        Message::Start { .. } | Message::Summary { .. } => String::new(),
    }
}

fn estimate(message: &Message) -> u64 {
    let has_image = matches!(message, Message::Result(result) if result.image.is_some());
    text_of(message).len() as u64 / BYTES_PER_TOKEN + u64::from(has_image) * IMAGE_TOKENS
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::agent::{Line, Reply, ToolResult};
    use crate::metering::Tokens;

    fn user(from: Speaker, text: &str) -> Message {
        Message::User { from, text: text.into() }
    }

    fn reply(calls: &[&str], input_tokens: u64) -> Message {
        let calls = calls.iter().map(|id| Call { id: id.to_string(), ..Call::default() }).collect();
        let usage = Some(Tokens { input_tokens, ..Tokens::default() });
        Message::Assistant(Reply { calls, usage, ..Reply::default() })
    }

    fn result(call_id: &str, bytes: usize) -> Message {
        let (call_id, text) = (call_id.into(), "x".repeat(bytes));
        Message::Result(ToolResult { call_id, text, ..ToolResult::default() })
    }

    fn history(messages: impl IntoIterator<Item = Message>) -> History {
        let mut history = History::default();
        messages.into_iter().for_each(|message| history.add(message));
        history
    }

    #[test]
    fn a_summary_is_due_at_four_fifths_counting_what_came_after_the_last_reply() {
        let is_due = |messages: &[Message]| history(messages.to_vec()).needs_summary(0, 1000);
        assert!(!is_due(&[reply(&["a"], 799)]));
        assert!(is_due(&[reply(&["a"], 800)]));
        assert!(is_due(&[reply(&["a"], 700), result("a", 300)]));
        assert!(is_due(&[reply(&["a"], 0), result("a", 2400)]), "without a count, by its size");
        assert!(!is_due(&[user(Speaker::Task, &"x".repeat(9000))]), "a task is never summarised");
    }

    #[test]
    fn only_the_calls_that_were_cut_off_are_unanswered() {
        let cut =
            history([reply(&["a"], 1), result("a", 1), reply(&["a", "b"], 1), result("b", 1)]);
        assert_eq!(cut.unanswered().iter().map(|call| &call.id).collect::<Vec<_>>(), ["a"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_task_survives_summaries_and_a_replay_changes_nothing(
            messages in prop::collection::vec(prop::sample::select(vec![
                user(Speaker::Task, "task"),
                user(Speaker::Operator, "advice"),
                user(Speaker::Agentd, "notice"),
                reply(&["a"], 5),
                result("a", 9),
                Message::Summary { text: "so far".into() },
            ]), 0..30)
        ) {
            let given = |messages: &[Message]| -> Vec<Message> {
                let is_given = |message: &&Message| {
                    matches!(message, Message::User { from, .. } if *from != Speaker::Agentd)
                };
                messages.iter().filter(is_given).cloned().collect()
            };
            let live = history(messages.clone());
            prop_assert_eq!(given(&live.messages), given(&messages));
            let stored = messages.into_iter().map(|message| {
                let line = Line { timestamp: chrono::DateTime::UNIX_EPOCH.into(), subagent: None, message };
                serde_json::from_str::<Line>(&serde_json::to_string(&line).unwrap()).unwrap().message
            });
            prop_assert_eq!(history(stored).messages, live.messages);
        }
    }
}

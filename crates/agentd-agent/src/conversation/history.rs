//! What a model is shown of a conversation. The same lines give the same history, whether they
//! happen now or are read back for a resume.

use agentd_core::agent::{Call, Message, Reply, Speaker};

/// Code and JSON take more tokens than prose, and an estimate had better be high.
const BYTES_PER_TOKEN: u64 = 3;
const USUAL_BYTES_PER_TOKEN: u64 = 4;
const MOST_BYTES_PER_TOKEN: u64 = 5;
const IMAGE_TOKENS: u64 = 2000;
const SMALLEST_WINDOW: u64 = 1000;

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
            Message::Start { .. } => self.counted,
            Message::Summary { .. } => None,
            Message::Assistant(reply) if reply.usage.is_some_and(|usage| usage.total() > 0) => {
                reply.usage.map(|usage| usage.total())
            }
            other => self.counted.map(|tokens| tokens.saturating_add(estimate(other))),
        };

        match message {
            Message::Start { .. } => {}
            Message::Summary { text } => {
                self.messages = from_people(&self.messages);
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
        self.messages.iter().any(is_reply)
    }

    /// `fixed_bytes` is the size of the instructions and the tools.
    pub fn needs_summary(&self, fixed_bytes: usize, context_window: u32) -> bool {
        let window = u64::from(context_window);
        let fixed = fixed_bytes as u64 / BYTES_PER_TOKEN;
        let size = self.counted.unwrap_or_else(|| fixed + self.estimated_tokens());
        let is_nearly_full = size >= window * 8 / 10;

        // Where the task alone nearly fills the window, a summary in every round would gain nothing.
        let opening = self.messages.iter().take_while(|message| !is_reply(message));
        let kept = fixed + opening.map(estimate).sum::<u64>();
        let gain = size.saturating_sub(kept);

        self.has_replies() && is_nearly_full && gain >= window / 10
    }

    /// The size of the next request. Unlike the estimate for a summary, this does not lean high.
    pub fn likely_tokens(&self, fixed_bytes: usize) -> u64 {
        self.counted.unwrap_or_else(|| {
            let bytes = self.estimated_tokens() * BYTES_PER_TOKEN;
            (fixed_bytes as u64 + bytes) / USUAL_BYTES_PER_TOKEN
        })
    }

    /// The size of the last prompt, if the longer one that `reply` answers was counted no larger.
    /// Ollama drops the oldest messages of a prompt that is too long, without a word.
    pub fn hidden_limit(&self, reply: &Reply) -> Option<u64> {
        // The last reply may have answered another prompt: before a resume, or with images.
        self.counted?;
        let earlier = prompt_tokens(self.last_reply()?)?;
        let now = prompt_tokens(reply)?;

        // Counts also vary behind a router, so this one must be too small for the text itself.
        let least = self.estimated_tokens() * BYTES_PER_TOKEN / MOST_BYTES_PER_TOKEN;
        let was_cut = (SMALLEST_WINDOW..=earlier).contains(&now) && now < least;
        was_cut.then_some(earlier)
    }

    pub fn last_reply(&self) -> Option<&Reply> {
        self.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        })
    }

    fn estimated_tokens(&self) -> u64 {
        self.messages.iter().map(estimate).sum()
    }

    pub fn has_images(&self) -> bool {
        self.messages.iter().any(has_image)
    }

    /// Signatures over the history go with them.
    pub fn drop_images(&mut self, why: &str) {
        let Some(first) = self.messages.iter().position(has_image) else { return };
        self.drop_signatures_from(first);

        for message in &mut self.messages {
            if let Message::Result(result) = message
                && result.image.take().is_some()
            {
                result.text += &format!("\n[The image is left out, because {why}]");
            }
        }
    }

    pub fn has_signatures(&self) -> bool {
        self.messages.iter().any(|message| match message {
            Message::Assistant(reply) => {
                !reply.native.is_empty() || !reply.reasoning_details.is_empty()
            }
            _ => false,
        })
    }

    /// The provider's count goes too, since it was of another prompt.
    pub fn drop_signatures_from(&mut self, first: usize) {
        for message in &mut self.messages[first..] {
            if let Message::Assistant(reply) = message {
                reply.native.clear();
                reply.reasoning_details.clear();
            }
        }
        self.counted = None;
    }

    /// For a model to summarise.
    pub fn as_text(&self) -> String {
        self.messages.iter().map(|message| text_of(message) + "\n\n").collect()
    }
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}

fn has_image(message: &Message) -> bool {
    matches!(message, Message::Result(result) if result.image.is_some())
}

fn prompt_tokens(reply: &Reply) -> Option<u64> {
    reply.usage.map(|usage| usage.total() - usage.output_tokens)
}

/// The task, and what the operator said or answered. These are never summarised.
fn from_people(messages: &[Message]) -> Vec<Message> {
    let mut kept = Vec::new();
    let mut last_calls: &[Call] = &[];
    for message in messages {
        match message {
            Message::User { from: Speaker::Task | Speaker::Operator, .. } => {
                kept.push(message.clone())
            }
            Message::Assistant(reply) => last_calls = &reply.calls,
            Message::Result(result) => {
                let is_question =
                    |call: &&Call| call.id == result.call_id && call.name == "ask_operator";
                if let Some(call) = last_calls.iter().find(is_question) {
                    let question = &call.object()["question"];
                    let text =
                        format!("You asked the operator {question}, and got: {}", result.text);
                    kept.push(Message::User { from: Speaker::Operator, text });
                }
            }
            _ => {}
        }
    }
    kept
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
    let text_tokens = text_of(message).len() as u64 / BYTES_PER_TOKEN;
    if has_image(message) { text_tokens + IMAGE_TOKENS } else { text_tokens }
}

#[cfg(test)]
mod tests {
    use agentd_core::agent::{Line, ToolResult};
    use agentd_core::metering::Tokens;
    use proptest::prelude::*;

    use super::*;

    fn user(from: Speaker, text: &str) -> Message {
        Message::User { from, text: text.into() }
    }

    fn reply(calls: &[&str], input_tokens: u64) -> Message {
        let calls = calls.iter().map(|id| Call { id: id.to_string(), ..Call::default() }).collect();
        let usage = Some(Tokens { input_tokens, ..Tokens::default() });
        Message::Assistant(Reply { calls, usage, ..Reply::default() })
    }

    fn result(call_id: &str, bytes: usize) -> Message {
        let text = "x".repeat(bytes);
        Message::Result(ToolResult { call_id: call_id.into(), text, ..ToolResult::default() })
    }

    fn history(messages: impl IntoIterator<Item = Message>) -> History {
        let mut history = History::default();
        for message in messages {
            history.add(message);
        }
        history
    }

    #[test]
    fn a_summary_is_due_at_four_fifths_counting_what_came_after_the_last_reply() {
        let is_due = |messages: &[Message]| history(messages.to_vec()).needs_summary(0, 1000);
        assert!(!is_due(&[reply(&["a"], 760), result("a", 90)]));
        let long_task = user(Speaker::Task, &"x".repeat(2400));
        assert!(!is_due(&[long_task, reply(&["a"], 850)]), "there is little to gain");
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

    #[test]
    fn the_operators_answers_outlast_a_summary() {
        let ask = Call {
            id: "a".into(),
            name: "ask_operator".into(),
            arguments: r#"{"question": "Why?"}"#.into(),
        };
        let asking = Message::Assistant(Reply { calls: vec![ask], ..Reply::default() });
        let kept = history([asking, result("a", 3), Message::Summary { text: "notes".into() }]);
        assert_eq!(
            kept.messages[0],
            user(Speaker::Operator, r#"You asked the operator "Why?", and got: xxx"#)
        );
    }

    #[test]
    fn a_count_that_falls_shows_a_limit_only_if_the_text_cannot_fit_it() {
        let limit = |bytes, now| {
            let Message::Assistant(next) = reply(&[], now) else { unreachable!() };
            history([reply(&["a"], 4000), result("a", bytes)]).hidden_limit(&next)
        };
        assert_eq!(limit(30_000, 3900), Some(4000));
        assert_eq!(limit(30_000, 4100), None, "the count has risen");
        assert_eq!(limit(15_000, 3900), None, "the text could fit the count");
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

//! A request of OpenAI's Chat Completions, as the many compatible servers take it.

use std::mem::discriminant;

use agentd_core::agent::{Call, Message, Reply};
use agentd_core::text::short_digest;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::prompt::Prompt;
use super::quirks::Quirk;

pub fn request(dialect: &Dialect, prompt: &Prompt) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": prompt.instructions })];
    for group in prompt.messages.chunk_by(|a, b| discriminant(a) == discriminant(b)) {
        add_group(dialect, group, &mut messages);
    }

    // Routers pass these on to Anthropic, which caches nothing without them.
    let is_claude = dialect.settings.model.to_lowercase().contains("claude");
    if is_claude && !dialect.has(Quirk::HasNoCacheMarks) {
        mark_for_cache(&mut messages);
    }

    let tools = prompt.tools.iter().map(|tool| {
        let function = json!({
            "name": tool.name, "description": tool.description, "parameters": tool.schema,
        });
        json!({ "type": "function", "function": function })
    });

    let has_new_name = dialect.is_openai() || dialect.has(Quirk::WantsCompletionTokens);
    let limit = if has_new_name { "max_completion_tokens" } else { "max_tokens" };
    json!({
        "messages": messages,
        "tools": tools.collect::<Value>(),
        "stream_options": { "include_usage": true },
        "reasoning_effort": dialect.effort(),
        "prompt_cache_key": if dialect.is_openai() { dialect.cache_key() } else { None },
        limit: dialect.settings.max_output_tokens,
    })
}

/// Adds messages of one kind. A tool's message holds only text, and nothing may stand between those
/// of one reply, so their images follow them as the user's.
fn add_group(dialect: &Dialect, group: &[Message], messages: &mut Vec<Value>) {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for message in group {
        match message {
            Message::User { text, .. } => texts.push(text.as_str()),
            Message::Assistant(reply) => messages.push(assistant(dialect, reply)),
            Message::Result(result) => {
                let id = call_id(dialect, &result.call_id);
                messages
                    .push(json!({ "role": "tool", "tool_call_id": id, "content": result.text }));
                if let Some(image) = &result.image {
                    let url = image.data_url();
                    images.push(json!({ "type": "image_url", "image_url": { "url": url } }));
                }
            }
            Message::Start { .. } | Message::Summary { .. } => {}
        }
    }

    let user_speaks = !texts.is_empty() || !images.is_empty();
    let follows_results = messages.last().is_some_and(|last| last["role"] == "tool");
    if user_speaks && follows_results && dialect.has(Quirk::WantsReplyAfterResults) {
        messages.push(json!({ "role": "assistant", "content": "Noted." }));
    }

    // As one message, because some chat templates refuse two of the user's in a row.
    if !texts.is_empty() {
        messages.push(json!({ "role": "user", "content": texts.join("\n\n") }));
    }
    if !images.is_empty() {
        messages.push(json!({ "role": "user", "content": images }));
    }
}

/// The instructions, the end of this request, and the end of the last one.
fn mark_for_cache(messages: &mut [Value]) {
    let last_reply = messages.iter().rposition(|message| message["role"] == "assistant");
    let ends = [Some(0), last_reply.map(|at| at - 1), Some(messages.len() - 1)];
    for at in ends.into_iter().flatten() {
        let content = &mut messages[at]["content"];
        if content.is_string() {
            *content = json!([{ "type": "text", "text": content }]);
        }
        if let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
            last["cache_control"] = json!({ "type": "ephemeral" });
        }
    }
}

/// Nine letters and digits are all that Mistral takes, and every other server takes them too.
fn call_id(dialect: &Dialect, id: &str) -> String {
    if dialect.has(Quirk::WantsPlainIds) {
        return format!("{:.9}", short_digest(id.as_bytes()));
    }
    id.into()
}

fn assistant(dialect: &Dialect, reply: &Reply) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if reply.text.trim().is_empty() && dialect.has(Quirk::WantsNoEmptyText) {
        message["content"] = Value::Null;
    }

    if !reply.calls.is_empty() {
        let calls = reply.calls.iter().enumerate();
        message["tool_calls"] = calls
            .map(|(index, call)| tool_call(dialect, call, signature(dialect, reply, index)))
            .collect();
        // OpenRouter's. Some of its models refuse the result of a call without them.
        if !reply.reasoning_details.is_empty() {
            message["reasoning_details"] = reply.reasoning_details.clone().into();
        }
    }

    // DeepSeek wants the field even when it is empty.
    if dialect.has(Quirk::WantsReasoning) {
        message["reasoning_content"] = reply.reasoning.as_str().into();
    }
    message
}

fn tool_call(dialect: &Dialect, call: &Call, signature: Option<Value>) -> Value {
    let id = call_id(dialect, &call.id);
    let function = json!({ "name": call.name, "arguments": call.object().to_string() });

    let mut call = json!({ "id": id, "type": "function", "function": function });
    if let Some(signature) = signature {
        call["extra_content"] = signature;
    }
    call
}

/// Gemini's signature of the reasoning behind the call at `index`.
fn signature(dialect: &Dialect, reply: &Reply, index: usize) -> Option<Value> {
    if let Some(sent) = reply.native.get(index).and_then(|call| call.get("extra_content")) {
        return Some(sent.clone());
    }
    if index == 0 && dialect.has(Quirk::WantsSignatures) {
        let stand_in = json!({ "thought_signature": "skip_thought_signature_validator" });
        return Some(json!({ "google": stand_in }));
    }
    None
}

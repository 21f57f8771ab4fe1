//! Anthropic's Messages. A thinking block is valid only while all before it stays as it was.

use agentd_core::agent::{Call, Message, Reply};
use serde_json::{Value, json};

use super::{Draft, Model, Prompt, Quirk, Stop, items, text};

/// The API needs some limit. Every current model allows this one.
const DEFAULT_OUTPUT_TOKENS: u32 = 32_000;
/// The smallest budget for thinking that the API takes.
const LEAST_THINKING_TOKENS: u32 = 1024;

pub fn request(model: &Model, prompt: &Prompt) -> Value {
    let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
    let turns = prompt.messages.chunk_by(|a, b| is_reply(a) == is_reply(b)).map(|turn| {
        let role = if is_reply(&turn[0]) { "assistant" } else { "user" };
        json!({ "role": role, "content": turn.iter().flat_map(|message| blocks(model, message)).collect::<Value>() })
    });
    let (mut turns, cached) = (turns.collect::<Vec<_>>(), json!({ "type": "ephemeral" }));
    // The end of this request, and of the last one, from which a long round is too far to be found.
    for turn in turns.iter_mut().rev().filter(|turn| turn["role"] == "user").take(2) {
        if let Some(last) = turn["content"].as_array_mut().and_then(|blocks| blocks.last_mut()) {
            last["cache_control"] = cached.clone();
        }
    }
    let tools = prompt.tools.iter().map(|tool| {
        json!({ "name": tool.name, "description": tool.description, "input_schema": tool.schema })
    });
    let max_tokens = model.settings.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS);
    let (thinking, output_config) = match model.effort() {
        None => (None, None),
        Some("none") => (Some(json!({ "type": "disabled" })), None),
        Some(effort) if model.has(Quirk::WantsThinkingBudget) => {
            let share = if effort == "low" { max_tokens / 8 } else { max_tokens / 2 };
            let budget = share.max(LEAST_THINKING_TOKENS);
            (Some(json!({ "type": "enabled", "budget_tokens": budget })), None)
        }
        Some(effort) => (Some(json!({ "type": "adaptive" })), Some(json!({ "effort": effort }))),
    };
    json!({
        "system": [{ "type": "text", "text": prompt.instructions, "cache_control": cached }],
        "messages": turns,
        "tools": tools.collect::<Value>(),
        "max_tokens": max_tokens,
        "thinking": thinking,
        "output_config": output_config,
    })
}

fn blocks(model: &Model, message: &Message) -> Vec<Value> {
    let words = |text: &str| json!({ "type": "text", "text": text });
    // The API refuses a text block with nothing in it, even one of its own.
    let is_blank =
        |block: &Value| block["type"] == "text" && text(&block["text"]).trim().is_empty();
    let mut blocks = match message {
        Message::User { text, .. } => vec![words(text)],
        Message::Assistant(reply) if !reply.native.is_empty() => reply.native.clone(),
        Message::Assistant(Reply { text, reasoning, calls, .. }) => {
            let thinking = json!({ "type": "thinking", "thinking": reasoning, "signature": "" });
            let calls = calls.iter().map(|call| {
                json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.object() })
            });
            model
                .has(Quirk::WantsReasoning)
                .then_some(thinking)
                .into_iter()
                .chain([words(text)])
                .chain(calls)
                .collect()
        }
        Message::Result(result) => {
            let content = result.image.as_ref().map_or(json!(result.text), |image| {
                let source = json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
                json!([words(&result.text), { "type": "image", "source": source }])
            });
            vec![json!({
                "type": "tool_result", "tool_use_id": result.call_id, "content": content,
                "is_error": result.is_error,
            })]
        }
        Message::Start { .. } | Message::Summary { .. } => Vec::new(),
    };
    blocks.retain(|block| !is_blank(block));
    blocks
}

/// Blocks come one after the other, so a delta belongs to the last.
pub fn take(Draft { reply, stop, .. }: &mut Draft, event: &Value) {
    let (delta, begun) = (&event["delta"], &event["content_block"]);
    match (text(&event["type"]), reply.native.last_mut()) {
        ("content_block_start", _) => take_block(reply, begun),
        ("content_block_delta", Some(block)) => {
            for field in ["text", "thinking", "signature"] {
                match (delta[field].as_str(), block.get_mut(field)) {
                    (Some(more), Some(Value::String(so_far))) => so_far.push_str(more),
                    (Some(first), _) => block[field] = first.into(),
                    (None, _) => {}
                }
            }
            reply
                .calls
                .last_mut()
                .into_iter()
                .for_each(|call| call.arguments += text(&delta["partial_json"]));
        }
        ("message_delta", _) if delta["stop_reason"].is_string() => *stop = Some(stop_of(delta)),
        _ => {}
    }
}

pub fn take_whole(Draft { reply, stop, .. }: &mut Draft, message: &Value) {
    items(&message["content"]).for_each(|block| take_block(reply, block));
    *stop = Some(stop_of(message));
}

fn take_block(reply: &mut Reply, block: &Value) {
    if block["type"] == "tool_use" {
        let [id, name] = ["id", "name"].map(|key| text(&block[key]).into());
        reply.calls.push(Call { id, name, arguments: String::new() });
    }
    if block.is_object() {
        reply.native.push(block.clone());
    }
}

fn stop_of(message: &Value) -> Stop {
    match text(&message["stop_reason"]) {
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Stop::CutOff,
        "refusal" => Stop::Refused,
        _ => Stop::Done,
    }
}

pub fn finish(reply: &mut Reply) {
    reply.text = reply.native.iter().map(|block| text(&block["text"])).collect();
    reply.reasoning = reply.native.iter().map(|block| text(&block["thinking"])).collect();
    let uses = reply.native.iter_mut().filter(|block| block["type"] == "tool_use");
    for (block, call) in uses.zip(&mut reply.calls) {
        if call.arguments.is_empty() {
            call.arguments = block["input"].to_string();
        }
        block["input"] = call.object();
    }
}

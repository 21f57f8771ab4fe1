//! Anthropic's Messages. A thinking block is valid only while all before it stays as it was.

use agentd_core::agent::{Call, Message, Reply, ToolResult};
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::draft::{Draft, Stop};
use super::json::{items, text};
use super::prompt::Prompt;
use super::quirks::Quirk;

/// The API needs some limit. Every current model allows this one.
const DEFAULT_OUTPUT_TOKENS: u32 = 32_000;
/// The smallest budget for thinking that the API takes.
const LEAST_THINKING_TOKENS: u32 = 1024;

pub fn request(dialect: &Dialect, prompt: &Prompt) -> Value {
    let tools = prompt.tools.iter().map(|tool| {
        json!({ "name": tool.name, "description": tool.description, "input_schema": tool.schema })
    });
    let max_tokens = dialect.settings.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS);

    let mut request = json!({
        "system": [{ "type": "text", "text": prompt.instructions, "cache_control": cache_mark() }],
        "messages": turns(dialect, prompt.messages),
        "tools": tools.collect::<Value>(),
        "max_tokens": max_tokens,
        "thinking": null,
        "output_config": null,
    });
    match dialect.effort() {
        None => {}
        Some("none") => request["thinking"] = json!({ "type": "disabled" }),
        Some(effort) if dialect.has(Quirk::WantsThinkingBudget) => {
            let share = if effort == "low" { max_tokens / 8 } else { max_tokens / 2 };
            let budget = share.max(LEAST_THINKING_TOKENS);
            request["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
        }
        Some(effort) => {
            request["thinking"] = json!({ "type": "adaptive" });
            request["output_config"] = json!({ "effort": effort });
        }
    }
    request
}

/// The user and the assistant take turns, so neighbours of one side are joined.
fn turns(dialect: &Dialect, messages: &[Message]) -> Vec<Value> {
    let role = |message: &Message| match message {
        Message::Assistant(_) => "assistant",
        _ => "user",
    };

    let mut turns = Vec::new();
    for turn in messages.chunk_by(|a, b| role(a) == role(b)) {
        let content: Value = turn.iter().flat_map(|message| blocks(dialect, message)).collect();
        turns.push(json!({ "role": role(&turn[0]), "content": content }));
    }

    // The end of this request, and of the last one, from which a long round is too far to be found.
    for turn in turns.iter_mut().rev().filter(|turn| turn["role"] == "user").take(2) {
        if let Some(last) = turn["content"].as_array_mut().and_then(|blocks| blocks.last_mut()) {
            last["cache_control"] = cache_mark();
        }
    }
    turns
}

fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

fn blocks(dialect: &Dialect, message: &Message) -> Vec<Value> {
    let mut blocks = match message {
        Message::User { text, .. } => vec![text_block(text)],
        Message::Assistant(reply) if !reply.native.is_empty() => reply.native.clone(),
        Message::Assistant(reply) => rebuilt_blocks(dialect, reply),
        Message::Result(result) => vec![result_block(result)],
        Message::Start { .. } | Message::Summary { .. } => Vec::new(),
    };

    // The API refuses a text block with nothing in it, even one of its own.
    blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
    blocks
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// For a reply whose own blocks are gone, as after a resume.
fn rebuilt_blocks(dialect: &Dialect, reply: &Reply) -> Vec<Value> {
    let mut blocks = Vec::new();
    if dialect.has(Quirk::WantsReasoning) {
        blocks.push(json!({ "type": "thinking", "thinking": reply.reasoning, "signature": "" }));
    }
    blocks.push(text_block(&reply.text));
    for call in &reply.calls {
        blocks.push(json!({
            "type": "tool_use", "id": call.id, "name": call.name, "input": call.object(),
        }));
    }
    blocks
}

fn result_block(result: &ToolResult) -> Value {
    let content = match &result.image {
        None => json!(result.text),
        Some(image) => {
            let source =
                json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
            json!([text_block(&result.text), { "type": "image", "source": source }])
        }
    };
    json!({
        "type": "tool_result", "tool_use_id": result.call_id, "content": content,
        "is_error": result.is_error,
    })
}

pub fn take(Draft { reply, stop }: &mut Draft, event: &Value) {
    let delta = &event["delta"];
    match text(&event["type"]) {
        "content_block_start" => take_block(reply, &event["content_block"]),
        "content_block_delta" => take_delta(reply, delta),
        "message_delta" if delta["stop_reason"].is_string() => *stop = Some(stop_of(delta)),
        _ => {}
    }
}

/// Blocks come one after the other, so a delta belongs to the last.
fn take_delta(reply: &mut Reply, delta: &Value) {
    let Some(block) = reply.native.last_mut() else { return };
    for field in ["text", "thinking", "signature"] {
        let Some(more) = delta[field].as_str() else { continue };
        match block.get_mut(field) {
            Some(Value::String(so_far)) => so_far.push_str(more),
            _ => block[field] = more.into(),
        }
    }

    if let Some(call) = reply.calls.last_mut() {
        call.arguments += text(&delta["partial_json"]);
    }
}

pub fn take_whole(Draft { reply, stop }: &mut Draft, message: &Value) {
    for block in items(&message["content"]) {
        take_block(reply, block);
    }
    *stop = Some(stop_of(message));
}

fn take_block(reply: &mut Reply, block: &Value) {
    if block["type"] == "tool_use" {
        reply.calls.push(Call {
            id: text(&block["id"]).into(),
            name: text(&block["name"]).into(),
            arguments: String::new(),
        });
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

//! OpenAI's Responses. Nothing is stored with the provider, so reasoning travels encrypted.

use agentd_core::agent::{Call, Message, Reply, ToolResult};
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::draft::{Draft, Stop};
use super::json::{items, text};
use super::prompt::Prompt;
use super::quirks::Quirk;

pub fn request(dialect: &Dialect, prompt: &Prompt) -> Value {
    let tools = prompt.tools.iter().map(|tool| {
        json!({
            "type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.schema, "strict": false,
        })
    });
    let encrypts_reasoning = !dialect.has(Quirk::HasNoEncryptedReasoning);

    json!({
        "instructions": prompt.instructions,
        "input": prompt.messages.iter().flat_map(input).collect::<Value>(),
        "tools": tools.collect::<Value>(),
        "store": false,
        "include": encrypts_reasoning.then_some(["reasoning.encrypted_content"]),
        "reasoning": dialect.effort().map(|effort| json!({ "effort": effort })),
        "prompt_cache_key": dialect.cache_key(),
        "max_output_tokens": dialect.settings.max_output_tokens,
    })
}

fn input(message: &Message) -> Vec<Value> {
    match message {
        Message::User { text, .. } => vec![json!({ "role": "user", "content": text })],
        Message::Assistant(reply) if !reply.native.is_empty() => reply.native.clone(),
        Message::Assistant(reply) => rebuilt_items(reply),
        Message::Result(result) => vec![result_item(result)],
        Message::Start { .. } | Message::Summary { .. } => Vec::new(),
    }
}

/// For a reply whose own items are gone, as after a resume.
fn rebuilt_items(reply: &Reply) -> Vec<Value> {
    let mut items = Vec::new();
    if !reply.text.is_empty() {
        items.push(json!({ "role": "assistant", "content": reply.text }));
    }
    for call in &reply.calls {
        items.push(json!({
            "type": "function_call", "call_id": call.id, "name": call.name,
            "arguments": call.object().to_string(),
        }));
    }
    items
}

fn result_item(result: &ToolResult) -> Value {
    let output = match &result.image {
        None => json!(result.text),
        Some(image) => json!([
            { "type": "input_text", "text": result.text },
            { "type": "input_image", "image_url": image.data_url() },
        ]),
    };
    json!({ "type": "function_call_output", "call_id": result.call_id, "output": output })
}

/// Each item comes whole once it is done, so the deltas before that are not needed.
pub fn take(draft: &mut Draft, event: &Value) {
    match text(&event["type"]) {
        "response.output_item.done" => take_item(draft, &event["item"]),
        "response.completed" => take_end(draft, &event["response"], true),
        "response.incomplete" => take_end(draft, &event["response"], false),
        _ => {}
    }
}

pub fn take_whole(draft: &mut Draft, response: &Value) {
    take_end(draft, response, response["status"] != "incomplete");
}

fn take_end(draft: &mut Draft, response: &Value, is_complete: bool) {
    if draft.reply.native.is_empty() {
        for item in items(&response["output"]) {
            take_item(draft, item);
        }
    }

    let stop = if is_complete {
        Stop::Done
    } else if response["incomplete_details"]["reason"] == "content_filter" {
        Stop::Refused
    } else {
        Stop::CutOff
    };
    draft.stop.get_or_insert(stop);
}

fn take_item(Draft { reply, stop }: &mut Draft, item: &Value) {
    let parts = items(&item["summary"]).chain(items(&item["content"]));
    let mut native = item.clone();

    match text(&item["type"]) {
        "reasoning" => reply.reasoning.extend(parts.map(|part| text(&part["text"]))),
        "function_call" => {
            let call = Call {
                id: text(&item["call_id"]).into(),
                name: text(&item["name"]).into(),
                arguments: text(&item["arguments"]).into(),
            };
            native["arguments"] = call.object().to_string().into();
            reply.calls.push(call);
        }
        _ => {
            for part in parts {
                reply.text += text(&part["text"]);
                reply.text += text(&part["refusal"]);
                if part["type"] == "refusal" {
                    *stop = Some(Stop::Refused);
                }
            }
        }
    }
    reply.native.push(native);
}

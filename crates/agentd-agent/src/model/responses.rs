//! OpenAI's Responses. Nothing is stored with the provider, so reasoning travels encrypted.

use agentd_core::agent::{Call, Message, Reply};
use serde_json::{Value, json};

use super::{Draft, Model, Prompt, Quirk, Stop, items, text};

pub fn request(model: &Model, prompt: &Prompt) -> Value {
    let tools = prompt.tools.iter().map(|tool| {
        json!({
            "type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.schema, "strict": false,
        })
    });
    json!({
        "instructions": prompt.instructions,
        "input": prompt.messages.iter().flat_map(input).collect::<Value>(),
        "tools": tools.collect::<Value>(),
        "store": false,
        "include": (!model.has(Quirk::HasNoEncryptedReasoning)).then_some(["reasoning.encrypted_content"]),
        "reasoning": model.effort().map(|effort| json!({ "effort": effort })),
        "prompt_cache_key": model.cache_key(),
        "max_output_tokens": model.settings.max_output_tokens,
    })
}

fn input(message: &Message) -> Vec<Value> {
    match message {
        Message::User { text, .. } => vec![json!({ "role": "user", "content": text })],
        Message::Assistant(reply) if !reply.native.is_empty() => reply.native.clone(),
        Message::Assistant(Reply { text, calls, .. }) => {
            let words = (!text.is_empty()).then(|| json!({ "role": "assistant", "content": text }));
            let calls = calls.iter().map(|call| {
                json!({
                    "type": "function_call", "call_id": call.id, "name": call.name,
                    "arguments": call.object().to_string(),
                })
            });
            words.into_iter().chain(calls).collect()
        }
        Message::Result(result) => {
            let output = result.image.as_ref().map_or(json!(result.text), |image| {
                json!([
                    { "type": "input_text", "text": result.text },
                    { "type": "input_image", "image_url": image.data_url() },
                ])
            });
            vec![
                json!({ "type": "function_call_output", "call_id": result.call_id, "output": output }),
            ]
        }
        Message::Start { .. } | Message::Summary { .. } => Vec::new(),
    }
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
        items(&response["output"]).for_each(|item| take_item(draft, item));
    }
    draft.stop.get_or_insert(match text(&response["incomplete_details"]["reason"]) {
        _ if is_complete => Stop::Done,
        "content_filter" => Stop::Refused,
        _ => Stop::CutOff,
    });
}

fn take_item(Draft { reply, stop, .. }: &mut Draft, item: &Value) {
    let parts = || items(&item["summary"]).chain(items(&item["content"]));
    match text(&item["type"]) {
        "reasoning" => reply.reasoning.extend(parts().map(|part| text(&part["text"]))),
        "function_call" => {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|key| text(&item[key]).into());
            let (call, mut item) = (Call { id, name, arguments }, item.clone());
            item["arguments"] = call.object().to_string().into();
            reply.calls.push(call);
            return reply.native.push(item);
        }
        _ => {
            reply
                .text
                .extend(parts().flat_map(|part| [text(&part["text"]), text(&part["refusal"])]));
            if parts().any(|part| part["type"] == "refusal") {
                *stop = Some(Stop::Refused);
            }
        }
    }
    reply.native.push(item.clone());
}

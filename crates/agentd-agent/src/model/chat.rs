//! OpenAI's Chat Completions, as the many compatible servers speak it.

use agentd_core::agent::{Call, Message, Reply};
use serde_json::{Value, json};

use super::{Draft, Model, Prompt, Quirk, Stop, items, text};

pub fn request(model: &Model, prompt: &Prompt) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": prompt.instructions })];
    // A tool's message holds only text, and nothing may stand between those of one reply.
    for group in
        prompt.messages.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b))
    {
        let (mut words, mut images) = (Vec::new(), Vec::new());
        for message in group {
            match message {
                Message::User { text, .. } => words.push(text.as_str()),
                Message::Assistant(reply) => messages.push(assistant(model, reply)),
                Message::Result(result) => {
                    messages.push(json!({ "role": "tool", "tool_call_id": result.call_id, "content": result.text }));
                    images.extend(result.image.iter().map(|image| {
                        json!({ "type": "image_url", "image_url": { "url": image.data_url() } })
                    }));
                }
                Message::Start { .. } | Message::Summary { .. } => {}
            }
        }
        let follows_results = messages.last().is_some_and(|last| last["role"] == "tool");
        if follows_results
            && words.len() + images.len() > 0
            && model.has(Quirk::WantsReplyAfterResults)
        {
            messages.push(json!({ "role": "assistant", "content": "Noted." }));
        }
        // As one message, because some chat templates refuse two of the user's in a row.
        messages.extend(
            (!words.is_empty()).then(|| json!({ "role": "user", "content": words.join("\n\n") })),
        );
        messages.extend((!images.is_empty()).then(|| json!({ "role": "user", "content": images })));
    }
    let tools = prompt.tools.iter().map(|tool| {
        let function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.schema });
        json!({ "type": "function", "function": function })
    });
    let limit = if model.is_openai() { "max_completion_tokens" } else { "max_tokens" };
    json!({
        "messages": messages,
        "tools": tools.collect::<Value>(),
        "stream_options": { "include_usage": true },
        "reasoning_effort": model.settings.reasoning_effort,
        "prompt_cache_key": model.is_openai().then_some(&model.cache_key),
        limit: model.settings.max_output_tokens,
    })
}

fn assistant(model: &Model, reply: &Reply) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    let call = |(index, call): (usize, &Call)| {
        let function = json!({ "name": call.name, "arguments": call.object().to_string() });
        let mut call = json!({ "id": call.id, "type": "function", "function": function });
        // Gemini's signature of its reasoning.
        if let Some(extra) = reply.native.get(index).and_then(|native| native.get("extra_content"))
        {
            call["extra_content"] = extra.clone();
        }
        call
    };
    if !reply.calls.is_empty() {
        message["tool_calls"] = reply.calls.iter().enumerate().map(call).collect();
        // OpenRouter's. Some of its models refuse the result of a call without them.
        if !reply.reasoning_details.is_empty() {
            message["reasoning_details"] = reply.reasoning_details.clone().into();
        }
    }
    // DeepSeek wants the field even when it is empty.
    if model.has(Quirk::WantsReasoning) {
        message["reasoning_content"] = reply.reasoning.as_str().into();
    }
    message
}

pub fn take(Draft { reply, stop }: &mut Draft, event: &Value) {
    let choice = &event["choices"][0];
    let delta = &choice["delta"];
    reply.text.extend([text(&delta["content"]), text(&delta["refusal"])]);
    reply.reasoning += delta["reasoning_content"].as_str().unwrap_or(text(&delta["reasoning"]));
    items(&delta["tool_calls"]).for_each(|piece| take_call(reply, piece));
    items(&delta["reasoning_details"]).for_each(|piece| take_detail(reply, piece));
    let reason = match text(&choice["finish_reason"]) {
        _ if !text(&delta["refusal"]).is_empty() => Some(Stop::Refused),
        "" | "error" | "insufficient_system_resource" => None,
        "length" => Some(Stop::CutOff),
        "content_filter" => Some(Stop::Refused),
        _ => Some(Stop::Done),
    };
    *stop = stop.or(reason);
}

/// A signature comes last, and is for the text of all its block's pieces. Encrypted blocks come whole.
fn take_detail(reply: &mut Reply, piece: &Value) {
    let goes_on = |block: &&mut Value| {
        ["type", "index"].iter().all(|key| block[key] == piece[key])
            && block["type"] != "reasoning.encrypted"
            && text(&block["signature"]).is_empty()
    };
    let Some(Value::Object(block)) = reply.reasoning_details.last_mut().filter(goes_on) else {
        return reply.reasoning_details.push(piece.clone());
    };
    for (key, part) in piece.as_object().into_iter().flatten().filter(|(_, part)| !part.is_null()) {
        match block.get_mut(key) {
            Some(Value::String(whole)) if key == "text" || key == "summary" => *whole += text(part),
            _ => drop(block.insert(key.clone(), part.clone())),
        }
    }
}

/// `native` holds each call's first piece. Some servers give every call the index 0, or none.
fn take_call(reply: &mut Reply, piece: &Value) {
    let (id, name) = (text(&piece["id"]), text(&piece["function"]["name"]));
    let begun = reply.native.iter().rposition(|first| first["index"] == piece["index"]);
    let goes_on = |at: &usize| match id {
        "" => name.is_empty() || piece["index"].is_number(),
        id => reply.native[*at]["id"] == id,
    };
    let at = begun.filter(goes_on).unwrap_or(reply.calls.len());
    if at == reply.calls.len() {
        let is_usable = !id.is_empty() && reply.calls.iter().all(|call| call.id != id);
        let id =
            if is_usable { id.into() } else { format!("call_{}", uuid::Uuid::new_v4().simple()) };
        reply.calls.push(Call { id, ..Call::default() });
        reply.native.push(piece.clone());
    }
    let call = &mut reply.calls[at];
    if call.name != name {
        call.name += name;
    }
    match &piece["function"]["arguments"] {
        whole @ Value::Object(_) => call.arguments = whole.to_string(),
        part => call.arguments += text(part),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_details_are_joined_into_their_signed_blocks() {
        let said = |text: &str| json!({ "type": "reasoning.text", "index": 0, "text": text });
        let sealed =
            |data: &str| json!({ "type": "reasoning.encrypted", "index": 0, "data": data });
        let mut signed = json!({ "type": "reasoning.text", "index": 0, "signature": "s" });
        let mut draft = Draft::default();
        for piece in [said("a"), said("b"), signed.clone(), said("c"), sealed("x"), sealed("y")] {
            take(
                &mut draft,
                &json!({ "choices": [{ "delta": { "reasoning_details": [piece] } }] }),
            );
        }
        signed["text"] = "ab".into();
        assert_eq!(draft.reply.reasoning_details, [signed, said("c"), sealed("x"), sealed("y")]);
    }

    #[test]
    fn calls_are_put_together_however_a_server_cuts_them_up() {
        let piece = |index: Value, id: &str, name: &str, arguments: &str| json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
        let (zero, one, none) = (|| json!(0), || json!(1), || Value::Null);
        for pieces in [
            vec![
                piece(zero(), "a", "f", "{"),
                piece(one(), "b", "g", "["),
                piece(zero(), "", "", "}"),
                piece(one(), "", "", "]"),
            ],
            vec![
                piece(zero(), "a", "f", "{"),
                piece(zero(), "a", "f", "}"),
                piece(zero(), "b", "g", "[]"),
            ],
            vec![
                piece(none(), "", "f", "{"),
                piece(none(), "", "", "}"),
                piece(none(), "", "g", "[]"),
            ],
            vec![piece(zero(), "same", "f", "{}"), piece(one(), "same", "g", "[]")],
        ] {
            let mut reply = Reply::default();
            pieces.iter().for_each(|piece| take_call(&mut reply, piece));
            let calls: Vec<_> =
                reply.calls.iter().map(|call| call.name.clone() + &call.arguments).collect();
            assert_eq!(calls, ["f{}", "g[]"], "{pieces:?}");
            assert_ne!(reply.calls[0].id, reply.calls[1].id);
        }
    }
}

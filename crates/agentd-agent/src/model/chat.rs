//! A request of OpenAI's Chat Completions, as the many compatible servers take it.

use agentd_core::agent::{Call, Message, Reply};
use agentd_core::text::short_digest;
use serde_json::{Value, json};

use super::{Model, Prompt, Quirk};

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
                    let id = call_id(model, &result.call_id);
                    messages.push(
                        json!({ "role": "tool", "tool_call_id": id, "content": result.text }),
                    );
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
    // Routers pass these on to Anthropic, which caches nothing without them.
    if model.settings.model.to_lowercase().contains("claude") && !model.has(Quirk::HasNoCacheMarks)
    {
        mark_for_cache(&mut messages);
    }

    let tools = prompt.tools.iter().map(|tool| {
        let function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.schema });
        json!({ "type": "function", "function": function })
    });
    let has_new_name = model.is_openai() || model.has(Quirk::WantsCompletionTokens);
    let limit = if has_new_name { "max_completion_tokens" } else { "max_tokens" };
    json!({
        "messages": messages,
        "tools": tools.collect::<Value>(),
        "stream_options": { "include_usage": true },
        "reasoning_effort": model.effort(),
        "prompt_cache_key": if model.is_openai() { model.cache_key() } else { None },
        limit: model.settings.max_output_tokens,
    })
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
fn call_id(model: &Model, id: &str) -> String {
    if model.has(Quirk::WantsPlainIds) {
        return format!("{:.9}", short_digest(id.as_bytes()));
    }
    id.into()
}

fn assistant(model: &Model, reply: &Reply) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if reply.text.trim().is_empty() && model.has(Quirk::WantsNoEmptyText) {
        message["content"] = Value::Null;
    }
    let call = |(index, call): (usize, &Call)| {
        let function = json!({ "name": call.name, "arguments": call.object().to_string() });
        let mut call =
            json!({ "id": call_id(model, &call.id), "type": "function", "function": function });
        // Gemini's signature of its reasoning.
        if let Some(extra) = reply.native.get(index).and_then(|native| native.get("extra_content"))
        {
            call["extra_content"] = extra.clone();
        } else if index == 0 && model.has(Quirk::WantsSignatures) {
            let stand_in = json!({ "thought_signature": "skip_thought_signature_validator" });
            call["extra_content"] = json!({ "google": stand_in });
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

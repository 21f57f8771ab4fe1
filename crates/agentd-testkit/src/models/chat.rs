//! The Chat Completions API.

use serde_json::{Value, json};

use super::Turn;
use super::answer::{Answer, call_id, pieces};

/// Like the real one, a stream reports usage only when asked.
pub fn answer(request: &Value, turn: &Turn) -> Answer {
    let mut deltas = vec![json!({ "role": "assistant", "content": null })];
    for (field, text) in [("reasoning_content", &turn.thinking), ("content", &turn.text)] {
        deltas.extend(pieces(text).iter().map(|piece| json!({ field: piece })));
    }
    if !turn.thinking.is_empty() {
        let details = json!([{ "type": "reasoning.encrypted", "data": "signed" }]);
        deltas.push(json!({ "reasoning_details": details }));
    }
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let start = json!({
            "index": index, "id": call_id(), "type": "function", "function": { "name": name },
        });
        deltas.push(json!({ "tool_calls": [start] }));
        for piece in pieces(arguments) {
            let more = json!({ "index": index, "function": { "arguments": piece } });
            deltas.push(json!({ "tool_calls": [more] }));
        }
    }

    let last =
        json!({ "delta": {}, "finish_reason": if turn.hits_limit { "length" } else { "stop" } });
    let choices = deltas.into_iter().map(|delta| json!({ "delta": delta })).chain([last]);
    let mut events: Vec<Value> =
        choices.map(|choice| json!({ "model": request["model"], "choices": [choice] })).collect();

    let [input, output, cached] = turn.usage();
    let usage = json!({
        "prompt_tokens": input + cached, "completion_tokens": output,
        "prompt_tokens_details": { "cached_tokens": cached },
    });
    let whole = json!({ "model": request["model"], "choices": [], "usage": usage });
    if request["stream_options"]["include_usage"] == true {
        events.push(whole.clone());
    }
    events.push(json!("[DONE]"));
    Answer { whole, events }
}

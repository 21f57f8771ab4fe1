//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::Turn;
use super::answer::{Answer, call_id, pieces};

pub fn answer(request: &Value, turn: &Turn) -> Answer {
    let deltas = |kind: &str, field: &str, text: &str| -> Vec<Value> {
        pieces(text).iter().map(|piece| json!({ "type": kind, field: piece })).collect()
    };
    let mut blocks = Vec::new();
    if !turn.thinking.is_empty() {
        let mut deltas = deltas("thinking_delta", "thinking", &turn.thinking);
        deltas.push(json!({ "type": "signature_delta", "signature": "signed" }));
        blocks.push((json!({ "type": "thinking", "thinking": "" }), deltas));
    }
    if !turn.text.is_empty() {
        blocks.push((
            json!({ "type": "text", "text": "" }),
            deltas("text_delta", "text", &turn.text),
        ));
    }
    for (name, arguments) in &turn.calls {
        let block = json!({ "type": "tool_use", "id": call_id(), "name": name, "input": {} });
        blocks.push((block, deltas("input_json_delta", "partial_json", arguments)));
    }

    let [input, output, cached] = turn.usage();
    let message = |output: u64, content: Value| {
        let usage = json!({
            "input_tokens": input, "output_tokens": output, "cache_read_input_tokens": cached,
        });
        json!({
            "id": call_id().replace("call", "msg"), "type": "message", "role": "assistant",
            "model": request["model"], "content": content, "usage": usage,
        })
    };

    let mut events = vec![json!({ "type": "message_start", "message": message(1, json!([])) })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        for delta in deltas {
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }

    let reason = if turn.hits_limit {
        "max_tokens"
    } else if turn.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events.push(json!({
        "type": "message_delta",
        "delta": { "stop_reason": reason },
        "usage": { "output_tokens": output },
    }));
    events.push(json!({ "type": "message_stop" }));

    let whole = message(output, json!([{ "type": "text", "text": turn.text }]));
    Answer { whole, events }
}

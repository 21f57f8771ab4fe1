//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::Turn;
use super::answer::{Answer, call_id, pieces};

pub fn answer(request: &Value, turn: &Turn) -> Answer {
    let mut items = Vec::new();
    if !turn.thinking.is_empty() {
        let summary = json!([{ "type": "summary_text", "text": turn.thinking }]);
        items.push(json!({
            "type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "signed",
        }));
    }
    if !turn.text.is_empty() {
        let content = json!([{ "type": "output_text", "text": turn.text }]);
        items.push(json!({ "type": "message", "role": "assistant", "content": content }));
    }
    for (name, arguments) in &turn.calls {
        let (kind, field) = match name.as_str() {
            "exec" => ("custom_tool_call", "input"),
            _ => ("function_call", "arguments"),
        };
        let mut item =
            json!({ "type": kind, "call_id": call_id(), "name": name, field: arguments });
        if let Some((namespace, name)) = name.split_once("::") {
            item["namespace"] = namespace.into();
            item["name"] = name.into();
        }
        items.push(item);
    }

    let [input, output, cached] = turn.usage();
    let usage = json!({
        "input_tokens": input + cached, "output_tokens": output,
        "total_tokens": input + cached + output,
        "input_tokens_details": { "cached_tokens": cached },
    });
    let whole =
        json!({ "id": "resp_1", "model": request["model"], "output": items, "usage": usage });

    let mut events =
        vec![json!({ "type": "response.created", "response": { "id": "resp_1", "usage": null } })];
    for (index, item) in items.iter().enumerate() {
        for piece in pieces(item["arguments"].as_str().unwrap_or_default()) {
            let kind = "response.function_call_arguments.delta";
            events.push(json!({ "type": kind, "output_index": index, "delta": piece }));
        }
        events.push(
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        );
    }
    let last = if turn.hits_limit { "response.incomplete" } else { "response.completed" };
    events.push(json!({ "type": last, "response": whole }));
    Answer { whole, events }
}

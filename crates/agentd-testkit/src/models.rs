//! A model that runs one shell command and then says "Done.", over each of the three APIs.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

/// What every call reports: input, output and cached tokens.
pub const CALL_USAGE: [u64; 3] = [100, 20, 30];

pub fn scripted_model(command: &'static str) -> Router {
    Router::new()
        .route("/v1/messages", post(async move |Json(request)| messages(&request, command)))
        .route("/v1/responses", post(async move |Json(request)| responses(&request, command)))
        .route("/v1/chat/completions", post(async |Json(request)| chat(&request)))
}

fn reply(request: &Value, whole: Value, events: Vec<Value>) -> Response {
    if request["stream"] != true {
        return Json(whole).into_response();
    }
    let event = |data: &Value| match (data.as_str(), data["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {data}\n\n"),
        _ => format!("data: {data}\n\n"),
    };
    ([(header::CONTENT_TYPE, "text/event-stream")], events.iter().map(event).collect::<String>())
        .into_response()
}

/// The name of the request's shell tool, unless that has been used already.
fn unused_shell(request: &Value) -> Option<&str> {
    let mut offered = request["tools"].as_array()?.iter().filter_map(|tool| tool["name"].as_str());
    offered
        .find(|name| name.eq_ignore_ascii_case("bash"))
        .filter(|_| !request.to_string().contains("call_scripted"))
}

fn messages(request: &Value, command: &str) -> Response {
    let [input, output, cached] = CALL_USAGE;
    let (block, delta, stop_reason) = match unused_shell(request) {
        Some(name) => (
            json!({ "type": "tool_use", "id": "call_scripted", "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": json!({ "command": command, "description": "Do the task" }).to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": "Done." }),
            "end_turn",
        ),
    };
    let message = |output: u64, content: Value| {
        let usage = json!({ "input_tokens": input, "output_tokens": output, "cache_read_input_tokens": cached });
        json!({ "id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": content, "usage": usage })
    };
    let events = vec![
        json!({ "type": "message_start", "message": message(1, json!([])) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": output } }),
        json!({ "type": "message_stop" }),
    ];
    reply(request, message(output, json!([{ "type": "text", "text": "Done." }])), events)
}

fn responses(request: &Value, command: &str) -> Response {
    let [input, output, cached] = CALL_USAGE;
    // Codex offers one tool, which takes a script that calls its others.
    let item = match request["input"].to_string() {
        input if input.contains("tools.exec_command") && !input.contains("call_scripted") => {
            let script = format!("text(await tools.exec_command({}))", json!({ "cmd": command }));
            json!({ "type": "custom_tool_call", "call_id": "call_scripted", "name": "exec", "input": script })
        }
        _ => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Done." }] })
        }
    };
    let usage = json!({
        "input_tokens": input + cached, "output_tokens": output, "total_tokens": input + cached + output,
        "input_tokens_details": { "cached_tokens": cached },
    });
    let whole =
        json!({ "id": "resp_1", "model": request["model"], "output": [item], "usage": usage });
    let events = vec![
        json!({ "type": "response.created", "response": { "id": "resp_1", "usage": null } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": whole }),
    ];
    reply(request, whole, events)
}

/// Like the real one, a stream reports usage only when asked.
fn chat(request: &Value) -> Response {
    let [input, output, cached] = CALL_USAGE;
    let usage = json!({ "prompt_tokens": input + cached, "completion_tokens": output, "prompt_tokens_details": { "cached_tokens": cached } });
    let whole = json!({ "model": request["model"], "choices": [], "usage": usage });
    let mut events = vec![
        json!({ "model": request["model"], "choices": [{ "delta": { "content": "Done." } }] }),
    ];
    events.extend((request["stream_options"]["include_usage"] == true).then(|| whole.clone()));
    events.push(json!("[DONE]"));
    reply(request, whole, events)
}

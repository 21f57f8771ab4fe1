//! Scripted models, over each of the three APIs.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

/// What every call reports: input, output and cached tokens.
pub const CALL_USAGE: [u64; 3] = [100, 20, 30];

/// What a model does with one request.
#[derive(Clone, Default)]
pub struct Turn {
    pub thinking: String,
    pub text: String,
    /// Each tool's name, and its arguments as text.
    pub calls: Vec<(String, String)>,
    /// In place of the first of [`CALL_USAGE`].
    pub input_tokens: Option<u64>,
    pub hits_limit: bool,
    pub breaks_off: bool,
    /// A status, a `Retry-After` and a message.
    pub error: Option<(u16, &'static str, &'static str)>,
    /// A status and a body, in place of all the above.
    pub raw: Option<(u16, String)>,
}

impl Turn {
    pub fn say(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and(name, arguments)
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({ "command": command }))
    }

    /// The built-in agent's `end_session`.
    pub fn end(outcome: &str, evidence: &str) -> Self {
        Self::call("end_session", json!({ "outcome": outcome, "evidence": evidence }))
    }

    pub fn raw(status: u16, body: impl ToString) -> Self {
        Self { raw: Some((status, body.to_string())), ..Self::default() }
    }

    pub fn and(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    pub fn fail(status: u16, retry_after: &'static str, message: &'static str) -> Self {
        Self { error: Some((status, retry_after, message)), ..Self::default() }
    }

    fn usage(&self) -> [u64; 3] {
        [self.input_tokens.unwrap_or(CALL_USAGE[0]), CALL_USAGE[1], CALL_USAGE[2]]
    }
}

pub fn model(script: impl Fn(&Value) -> Turn + Send + Sync + 'static) -> Router {
    let script = Arc::new(script);
    let route = |format: fn(&Value, &Turn) -> (Value, Vec<Value>)| {
        let script = Arc::clone(&script);
        post(async move |Json(request): Json<Value>| {
            // A script may wait for its test.
            agentd_host::blocking(move || {
                let turn = script(&request);
                reply(&request, &turn, format(&request, &turn))
            })
            .await
        })
    };
    Router::new()
        .route("/v1/messages", route(messages))
        .route("/v1/responses", route(responses))
        .route("/v1/chat/completions", route(chat))
        .layer(DefaultBodyLimit::disable())
}

/// Has whichever agent asks run `commands`, one in each turn, and then says "Done."
pub fn scripted_model(commands: Vec<String>) -> Router {
    model(move |request| {
        let whole = request.to_string();
        let step = (0..commands.len()).find(|step| !whole.contains(&format!("# step {step}.")));
        let Some(command) = step.map(|step| format!("{} # step {step}.", commands[step])) else {
            return Turn::say("Done.");
        };
        let tools = request["tools"].as_array().into_iter().flatten();
        let mut names = tools.filter_map(|tool| tool["name"].as_str());
        match names.find(|name| name.eq_ignore_ascii_case("bash")) {
            // Codex offers one tool, which takes a script that calls its others.
            _ if whole.contains("tools.exec_command") => {
                let script =
                    format!("text(await tools.exec_command({}))", json!({ "cmd": command }));
                Turn { calls: vec![("exec".into(), script)], ..Turn::default() }
            }
            Some(name) if whole.contains("ask_operator") => {
                Turn::call(name, json!({ "command": command }))
            }
            Some(name) => {
                Turn::call(name, json!({ "command": command, "description": "Do the task" }))
            }
            None => Turn::say("Done."),
        }
    })
}

fn reply(request: &Value, turn: &Turn, (whole, mut events): (Value, Vec<Value>)) -> Response {
    if let Some((status, body)) = turn.raw.clone() {
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }
    if let Some((status, retry_after, message)) = turn.error {
        let (status, error) =
            (StatusCode::from_u16(status).unwrap(), json!({ "error": { "message": message } }));
        return (status, [(header::RETRY_AFTER, retry_after)], Json(error)).into_response();
    }
    if request["stream"] != true {
        return Json(whole).into_response();
    }
    events.truncate(if turn.breaks_off { events.len() / 2 } else { usize::MAX });
    let event = |data: &Value| match (data.as_str(), data["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {data}\n\n"),
        _ => format!("data: {data}\n\n"),
    };
    // Chunks that end in the middle of events, and of characters.
    let stream = events.iter().map(event).collect::<String>();
    let chunks: Vec<_> =
        stream.as_bytes().chunks(97).map(|chunk| Ok::<_, String>(chunk.to_vec())).collect();
    (
        [(header::CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(futures_util::stream::iter(chunks)),
    )
        .into_response()
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(9).map(String::from_iter).collect()
}

fn call_id() -> String {
    static COUNT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    format!("call_{}", COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
}

fn messages(request: &Value, turn: &Turn) -> (Value, Vec<Value>) {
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
        let usage = json!({ "input_tokens": input, "output_tokens": output, "cache_read_input_tokens": cached });
        json!({
            "id": call_id().replace("call", "msg"), "type": "message", "role": "assistant",
            "model": request["model"], "content": content, "usage": usage,
        })
    };
    let mut events = vec![json!({ "type": "message_start", "message": message(1, json!([])) })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let reason = match turn.calls.is_empty() {
        _ if turn.hits_limit => "max_tokens",
        true => "end_turn",
        false => "tool_use",
    };
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": output } }));
    events.push(json!({ "type": "message_stop" }));
    (message(output, json!([{ "type": "text", "text": turn.text }])), events)
}

fn responses(request: &Value, turn: &Turn) -> (Value, Vec<Value>) {
    let mut items = Vec::new();
    if !turn.thinking.is_empty() {
        let summary = json!([{ "type": "summary_text", "text": turn.thinking }]);
        items.push(json!({ "type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "signed" }));
    }
    if !turn.text.is_empty() {
        items.push(json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": turn.text }] }));
    }
    items.extend(turn.calls.iter().map(|(name, arguments)| match name.as_str() {
        "exec" => json!({ "type": "custom_tool_call", "call_id": call_id(), "name": name, "input": arguments }),
        _ => json!({ "type": "function_call", "call_id": call_id(), "name": name, "arguments": arguments }),
    }));
    let [input, output, cached] = turn.usage();
    let usage = json!({
        "input_tokens": input + cached, "output_tokens": output, "total_tokens": input + cached + output,
        "input_tokens_details": { "cached_tokens": cached },
    });
    let whole =
        json!({ "id": "resp_1", "model": request["model"], "output": items, "usage": usage });
    let mut events =
        vec![json!({ "type": "response.created", "response": { "id": "resp_1", "usage": null } })];
    for (index, item) in items.iter().enumerate() {
        events.extend(pieces(item["arguments"].as_str().unwrap_or_default()).iter().map(|piece| {
            json!({ "type": "response.function_call_arguments.delta", "output_index": index, "delta": piece })
        }));
        events.push(
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        );
    }
    let last = if turn.hits_limit { "response.incomplete" } else { "response.completed" };
    events.push(json!({ "type": last, "response": whole }));
    (whole, events)
}

/// Like the real one, a stream reports usage only when asked.
fn chat(request: &Value, turn: &Turn) -> (Value, Vec<Value>) {
    let mut deltas = vec![json!({ "role": "assistant", "content": null })];
    for (field, text) in [("reasoning_content", &turn.thinking), ("content", &turn.text)] {
        deltas.extend(pieces(text).iter().map(|piece| json!({ field: piece })));
    }
    let details =
        json!({ "reasoning_details": [{ "type": "reasoning.encrypted", "data": "signed" }] });
    deltas.extend((!turn.thinking.is_empty()).then_some(details));
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let first = json!({ "index": index, "id": call_id(), "type": "function", "function": { "name": name } });
        let rest = pieces(arguments)
            .into_iter()
            .map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
        deltas
            .extend([first].into_iter().chain(rest).map(|piece| json!({ "tool_calls": [piece] })));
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
    events.extend((request["stream_options"]["include_usage"] == true).then(|| whole.clone()));
    events.push(json!("[DONE]"));
    (whole, events)
}

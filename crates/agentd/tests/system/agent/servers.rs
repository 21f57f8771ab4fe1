//! The ways in which providers and compatible servers differ.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentd_testkit::{Image, Turn};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{APIS, KEY, ScriptedAgent, assert_has, in_order, last_message, results};

fn usage() -> Value {
    json!({ "prompt_tokens": 9, "completion_tokens": 1 })
}

/// A stream with these `data` lines, and no empty line after the last.
fn stream(events: &[&dyn ToString]) -> Turn {
    let lines: Vec<_> = events.iter().map(|data| format!("data: {}", data.to_string())).collect();
    Turn::raw(200, lines.join("\n\n"))
}

fn chunk(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }], "usage": usage() })
}

fn echoing(word: &str) -> Value {
    let arguments = json!({ "command": format!("echo {word}") }).to_string();
    let function = json!({ "name": "bash", "arguments": arguments });
    json!({ "tool_calls": [{ "id": word, "function": function }] })
}

#[test]
fn a_whole_reply_is_read_in_whatever_form_it_comes() {
    let parts = json!([
        { "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] },
        { "type": "text", "text": "Done." },
    ]);
    let turns = [
        stream(&[&chunk(echoing("no-reason")), &"[DONE]"]),
        stream(&[&"ping", &chunk(echoing("pinged")), &"[DONE]", &"{ trailing"]),
        Turn::raw(200, json!({ "choices": [{ "message": echoing("whole") }], "usage": usage() })),
        stream(&[&chunk(json!({ "content": parts })), &"[DONE]"]),
    ];
    let agent = ScriptedAgent::with_turns("", turns);
    let session = agent.run().ended("success");

    assert_eq!(session.json["answer"], "Done.");
    assert_eq!(
        results(&agent.last_request()),
        ["no-reason", "pinged", "whole"].map(|word| format!("{word}\n[exit code 0]"))
    );
    assert!(!session.output().contains("trying again"));
}

#[test]
fn the_other_apis_may_come_unstreamed_too() {
    let whole = json!({
        "content": [{ "type": "text", "text": "Of messages." }],
        "output": [{ "type": "message", "content": [{ "text": "Of responses." }] }],
        "usage": usage(),
    });
    for api in ["messages", "responses"] {
        let agent =
            ScriptedAgent::with_turns(&format!("api = \"{api}\""), [Turn::raw(200, &whole)]);
        assert_eq!(agent.run().ended("success").json["answer"], format!("Of {api}."));
    }
}

#[test]
fn a_reply_that_ends_in_an_error_is_not_whole_for_its_done() {
    let failed = json!({ "choices": [{ "delta": {}, "finish_reason": "network_error" }] });
    let turns = [stream(&[&chunk(echoing("half")), &failed, &"[DONE]"]), Turn::say("Done.")];
    let agent = ScriptedAgent::with_turns("", turns);
    agent.run().ended("success");
    assert_eq!(results(&agent.last_request()), [""; 0]);
}

#[test]
fn the_model_hears_of_a_call_that_its_server_could_not_read() {
    let error = json!({ "error": {
        "type": "invalid_request_error", "code": "tool_use_failed", "message": "expected a string",
    } });
    let agent = ScriptedAgent::with_turns(
        "",
        [Turn::raw(400, &error), stream(&[&error]), Turn::say("Done.")],
    );
    agent.run().ended("success");
    assert_eq!(last_message(&agent.last_request()).matches("expected a string").count(), 2);
}

#[test]
fn xais_words_for_a_long_prompt_bring_a_summary() {
    let too_long =
        "This model's maximum prompt length is 131072 but the request contains 131073 tokens.";
    let turns = [
        Turn::bash("true"),
        Turn::raw(
            400,
            json!({ "code": "Client specified an invalid argument", "error": too_long }),
        ),
        Turn::say("<think>What matters?</think>Notes."),
        Turn::say("Done."),
    ];
    let agent = ScriptedAgent::with_turns("", turns);
    agent.run().ended("success");

    assert_has(agent.last_request(), &[r"in place of its details:\n\nNotes."]);
}

#[test]
fn a_policy_refusal_inside_a_stream_gets_one_try() {
    let error = json!({ "code": "bio_policy", "message": "This was flagged." });
    let failed = json!({ "type": "response.failed", "response": { "error": error } });
    let agent = ScriptedAgent::with_turns("api = \"responses\"", [stream(&[&failed, &""])]);
    agent.run().ended("usage_error").because("This was flagged.");
    assert_eq!(agent.requests().len(), 1);
}

#[test]
fn a_model_that_always_thinks_gets_the_lowest_effort_in_place_of_none() {
    for api in APIS {
        let (refusal, effort) = match api {
            "chat" => ("Reasoning is mandatory for this endpoint", "/reasoning_effort"),
            "responses" => ("Unsupported value: 'none' is not supported", "/reasoning/effort"),
            _ => (
                "\"thinking.type.disabled\" is not supported for this model.",
                "/output_config/effort",
            ),
        };
        let settings = format!("api = \"{api}\"\nreasoning_effort = \"none\"");
        let agent = ScriptedAgent::with_turns(
            &settings,
            [Turn::fail(400, "", refusal), Turn::say("Done.")],
        );
        assert_has(agent.run().ended("success").output(), &["the model always thinks"]);

        let request = agent.last_request();
        assert_eq!(request.pointer(effort).unwrap(), "low");
        assert_ne!(request["thinking"]["type"], "disabled");
    }
}

#[test]
fn a_claude_without_adaptive_thinking_gets_a_budget() {
    let refusal = Turn::fail(400, "", "adaptive thinking is not supported on this model");
    let settings = "api = \"messages\"\nreasoning_effort = \"high\"";
    let agent = ScriptedAgent::with_turns(settings, [refusal, Turn::say("Done.")]);
    agent.run().ended("success");

    let request = agent.last_request();
    assert_eq!(request["thinking"], json!({ "type": "enabled", "budget_tokens": 16_000 }));
    assert_eq!(request.get("output_config"), None);
}

#[test]
fn a_request_is_mended_for_each_thing_that_its_server_refuses() {
    let refusals = [
        "\"m\" does not support thinking",
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9.",
        "messages: text content blocks must be non-empty",
        "Function call is missing a thought_signature in functionCall parts.",
    ];
    let mut turns = vec![Turn::bash("true")];
    turns.extend(refusals.map(|said| Turn::fail(400, "", said)));
    turns.push(Turn::say("Done."));
    let agent =
        ScriptedAgent::with_turns("reasoning_effort = \"high\"\nmax_output_tokens = 900", turns);
    agent.run().ended("success");

    let request = agent.last_request();
    let reply = &request["messages"][2];
    let result = &request["messages"][3];
    assert_eq!(request.get("reasoning_effort"), None);
    assert_eq!(request["max_completion_tokens"], 900);
    assert_eq!(reply["tool_calls"][0]["id"].as_str().unwrap().len(), 9);
    assert_eq!(reply["tool_calls"][0]["id"], result["tool_call_id"]);
    assert_eq!(reply["content"], Value::Null);
    assert_has(reply, &["skip_thought_signature_validator"]);
}

#[test]
fn claude_behind_a_router_is_cached_unless_the_router_refuses_the_marks() {
    let turns = [
        Turn::bash("echo one"),
        Turn::bash("echo two"),
        Turn::fail(400, "", "Extra inputs are not permitted: cache_control"),
        Turn::say("Done."),
    ];
    let mut agent = ScriptedAgent::with_turns("", turns);
    agent.reconfigure("model = \"m\"", "model = \"anthropic/claude-sonnet-5.6\"");
    agent.run().ended("success");

    let marked = |request: &Value| -> Vec<usize> {
        let messages = request["messages"].as_array().unwrap();
        let is_marked =
            |at: &usize| messages[*at]["content"][0]["cache_control"]["type"] == "ephemeral";
        (0..messages.len()).filter(is_marked).collect()
    };
    let marks: Vec<_> = agent.requests().iter().map(marked).collect();
    assert_eq!(marks, [vec![0, 1], vec![0, 1, 3], vec![0, 3, 5], vec![]]);
}

#[test]
fn a_pasted_endpoint_chooses_the_api() {
    let mut agent = ScriptedAgent::with_turns("", [Turn::say("Done.")]);
    agent.reconfigure("/v1\"", "/v1/responses\"");
    assert_eq!(agent.run().ended("success").json["agent"]["api"], "responses");
}

fn answering(path: &str, answer: Value) -> Router {
    Router::new().route(path, get(async move || Json(answer)))
}

/// Like the real one, it tells a model's window only once the model is loaded.
fn ollama(window: u32) -> Router {
    let is_loaded = Arc::<AtomicBool>::default();
    let loads = Arc::clone(&is_loaded);
    let load = async move || {
        loads.store(true, Ordering::SeqCst);
        Json(json!({ "model": "m", "response": "", "done": true, "done_reason": "load" }))
    };
    let list = async move || {
        let mut models = vec![json!({ "name": "other:8b", "context_length": 99_000 })];
        if is_loaded.load(Ordering::SeqCst) {
            models.push(json!({ "name": "M:latest", "context_length": window }));
        }
        Json(json!({ "models": models }))
    };
    answering("/v1/models", json!({ "data": [{ "id": "M:latest", "owned_by": "library" }] }))
        .route("/api/generate", post(load))
        .route("/api/ps", get(list))
}

#[test]
fn a_server_is_asked_for_its_window_under_a_budget_and_with_the_key() {
    let listing = |entry| answering("/v1/models", json!({ "data": [entry] }));
    let llama_cpp =
        listing(json!({ "id": "a.gguf", "owned_by": "llamacpp", "meta": { "n_ctx": 8192 } }));
    let older_llama_cpp = listing(json!({ "id": "a.gguf", "owned_by": "llamacpp" }))
        .merge(answering("/props", json!({ "default_generation_settings": { "n_ctx": 8192 } })));
    let lm_studio =
        listing(json!({ "id": "m", "owned_by": "organization_owner" })).merge(answering(
            "/api/v0/models",
            json!({ "data": [{ "id": "m", "loaded_context_length": 8192 }] }),
        ));

    for routes in [ollama(8192), llama_cpp, older_llama_cpp, lm_studio] {
        let nearly_full = Turn { input_tokens: Some(7000), ..Turn::bash("true") };
        let script = in_order([nearly_full, Turn::say("Notes."), Turn::say("Done.")]);
        let agent =
            ScriptedAgent::with_routes(routes, Image::Busybox, "api_key_source = \"KEY\"", script);

        assert_eq!(agent.run().ended("success").json["answer"], "Done.");
        assert_has(agent.last_request(), &["Do the task", "Notes."]);
        assert!(agent.server.requests().iter().all(|head| head.contains(KEY)));
    }
}

#[test]
fn a_first_prompt_that_ollama_would_cut_is_not_sent() {
    let agent = ScriptedAgent::with_routes(
        ollama(4096),
        Image::Busybox,
        "",
        in_order([Turn::say("Done.")]),
    );
    agent.rig.sh("yes Mind the rules. | head -n 1000 > method/AGENTS.md").exits(0);

    agent
        .run()
        .ended("usage_error")
        .because("at 4096; start it with a larger OLLAMA_CONTEXT_LENGTH");
    assert_eq!(agent.requests().len(), 0);
}

//! The three APIs, and what goes wrong with them.

use agentd_testkit::{CALL_USAGE, Image, Signal, Turn, until};
use serde_json::{Value, json};

use super::{APIS, KEY, ScriptedAgent, assert_has};

#[test]
fn each_api_carries_calls_reasoning_and_images_and_is_metered() {
    for api in APIS {
        let first = Turn {
            thinking: "Let me think.".into(),
            text: "I’ll write ünï.".into(),
            ..Turn::default()
        }
        .and("write_file", json!({ "path": "new/ünï.txt", "content": "a \"quoted\" line\n" }))
        .and("bash", json!({ "command": "printf '\\211PNG' > /tmp/a.png; env" }));
        let turns = [
            first,
            Turn::call("read_image", json!({ "path": "/tmp/a.png" })),
            Turn::say("All done."),
        ];
        let settings = format!(
            r#"api = "{api}"
            api_key_source = "KEY"
            reasoning_effort = "High"
            vision = true"#
        );
        let agent = ScriptedAgent::with_turns(&settings, turns);
        let ran = agent.rig.cli(&["run", "dev", "--request", "Do the task"]).exits(0);

        let session = agent.rig.wait("last");

        assert_eq!(ran.stdout, "All done.\n");
        assert_eq!(session.json["answer"], "All done.");
        assert_eq!(
            session.json["usage"]["input_tokens"],
            CALL_USAGE[0] * 4,
            "one asks for the outcome"
        );
        agent.rig.cli(&["diff", "last"]).says("+a \"quoted\" line");

        let log = agent.rig.cli(&["logs", "last"]).text();
        assert_has(
            log,
            &["[task] Do the task\n\nI’ll write ünï.\n→ write_file new/ünï.txt\n  Wrote 16 bytes."],
        );
        assert!(agent.server.requests().iter().all(|head| head.contains(KEY)));
        assert_eq!(agent.rig.files_with(KEY), "");

        let last = agent.last_request();
        assert_has(&last, &["agentd-placeholder-", "iVBORw=="]);
        let kinds = |list: &Value, field: &str| -> Vec<String> {
            let kind = |item: &Value| item[field].as_str().unwrap_or("user").to_owned();
            list.as_array().unwrap().iter().map(kind).collect()
        };
        match api {
            "chat" => {
                let roles =
                    ["system", "user", "assistant", "tool", "tool", "assistant", "tool", "user"];
                assert_eq!(kinds(&last["messages"], "role"), roles);
                assert_eq!(last["messages"][2]["reasoning_details"][0]["data"], "signed");
                assert_eq!(
                    last["messages"][4]["tool_call_id"],
                    last["messages"][2]["tool_calls"][1]["id"]
                );
                assert_eq!(last["reasoning_effort"], "high");
                assert!(!last.to_string().contains("Let me think"));
            }
            "responses" => {
                let call = "function_call";
                let output = "function_call_output";
                let types =
                    ["user", "reasoning", "message", call, call, output, output, call, output];
                assert_eq!(kinds(&last["input"], "type"), types);
                assert_eq!(last["input"][1]["encrypted_content"], "signed");
                assert_eq!(last["reasoning"]["effort"], "high");
                assert_eq!(last["store"], false);
                assert_eq!(last["prompt_cache_key"], session.id);
            }
            _ => {
                let blocks = &last["messages"][1]["content"];
                assert_eq!(kinds(blocks, "type"), ["thinking", "text", "tool_use", "tool_use"]);
                assert_eq!(
                    blocks[0],
                    json!({ "type": "thinking", "thinking": "Let me think.", "signature": "signed" })
                );
                assert_eq!(blocks[2]["input"]["path"], "new/ünï.txt");
                assert_eq!(kinds(&last["messages"][2]["content"], "type"), ["tool_result"; 2]);
                assert_eq!(last["output_config"]["effort"], "high");
                assert_eq!(last["thinking"]["type"], "adaptive");
                assert_eq!(last.to_string().matches("cache_control").count(), 3);
                assert_has(&agent.server.requests()[0], &["anthropic-version", "x-api-key"]);
            }
        }
    }
}

#[test]
fn reasoning_goes_back_once_a_provider_demands_it() {
    let thinking = Turn { thinking: "Hm.".into(), ..Turn::bash("true") };
    let demand = Turn::fail(
        400,
        "",
        "The reasoning_content in the thinking mode must be passed back to the API.",
    );
    let agent =
        ScriptedAgent::with_turns("", [thinking, demand, Turn::bash("true"), Turn::say("Done.")]);
    agent.run().ended("success");

    let messages = &agent.last_request()["messages"];
    assert_eq!(messages[2]["reasoning_content"], "Hm.");
    assert_eq!(messages[4]["reasoning_content"], "");
}

#[test]
fn overload_and_broken_streams_are_retried_and_no_half_call_is_run() {
    for api in APIS {
        let broken = Turn {
            breaks_off: true,
            ..Turn::bash("echo twice >> log").and("bash", json!({ "command": "true" }))
        };
        let turns = [
            Turn::fail(429, "1", "Slow down"),
            Turn::fail(503, "0", "Overloaded"),
            broken,
            Turn { hits_limit: true, ..Turn::say("Half an ans") },
            Turn::default(),
            Turn::say("wer."),
        ];
        let agent = ScriptedAgent::with_turns(&format!("api = \"{api}\""), turns);
        let session = agent.run().ended("success");

        assert_has(session.output(), &["429: Slow down; trying again in 1.0 s", "broke off"]);
        assert_eq!(session.json["answer"], "Half an answer.");
        assert_eq!(session.json["changes"]["files"], 0);
        assert!(
            session.json["usage"]["calls"].as_u64() >= Some(3),
            "a server without a key is metered"
        );
    }
}

#[test]
fn a_bad_key_or_model_fails_at_once_and_an_outage_in_the_end() {
    let turns = [Turn::fail(401, "0", "Incorrect API key"), Turn::fail(404, "0", "No model m")];
    let agent = ScriptedAgent::with_turns(
        "",
        turns.into_iter().chain(vec![Turn::fail(500, "0", "Down"); 10]),
    );
    agent.run().ended("usage_error").because("401: Incorrect API key");
    agent.run().ended("usage_error").because("404: No model m");
    agent.run().ended("infrastructure_failure").because("500: Down");
    assert_eq!(agent.requests().len(), 12);
}

#[test]
fn a_run_that_has_begun_waits_for_a_quota_and_keeps_its_conversation() {
    let spent = Turn::raw(429, json!({ "error": { "type": "insufficient_quota" } }));
    let turns =
        [Turn::bash("echo half | tee work"), spent, Turn::bash("cat work"), Turn::say("Done.")];
    let agent = ScriptedAgent::with_turns("", turns);

    let session = agent.run().ended("success");
    assert_eq!(session.json["wake"]["cause"], "outage");
    assert_eq!(session.json["changes"]["files"], 1);
    assert_has(agent.last_request().to_string(), &["Do the task", "tee work", "cat work"]);
}

#[test]
fn a_budget_stops_the_agent_and_so_does_max_rounds() {
    let mut agent = ScriptedAgent::new(Image::Busybox, "max_rounds = 3", |_| Turn::bash("true"));
    agent.run().ended("work_failed").because("after 3 rounds");

    agent.reconfigure("9000000", "200");
    agent.run().ended("budget_exceeded");
}

#[test]
fn a_model_that_repeats_itself_is_warned_and_then_stopped() {
    let agent = ScriptedAgent::new(Image::Busybox, "", |_| Turn::bash("cat missing"));
    agent.run().ended("work_failed").because("the same call 25 times");

    let warnings =
        agent.requests().into_iter().map(|it| it.to_string().matches("else, or").count());
    assert_eq!(Vec::from_iter(warnings), Vec::from_iter((0..25).map(|round| round / 5)));
}

#[test]
fn the_agent_goes_on_after_the_daemon_is_killed() {
    let wait = Turn::bash("touch .runa/waits; until [ -e .runa/go ]; do sleep 0.02; done");
    let mut agent =
        ScriptedAgent::with_turns("api_key_source = \"KEY\"", [wait, Turn::say("Done.")]);
    let session = agent.rig.session(&["show", &agent.rig.detach("dev", "Do the task")]);
    until("the command", || session.record.join("runa/waits").exists());
    assert_has(session.read("runa/agent-transcript.jsonl"), &["Do the task", "touch .runa/waits"]);

    agent.rig.end(Signal::SIGKILL);
    agent.rig.release(&session);
    assert_eq!(agent.rig.start().wait(&session.id).ended("success").json["answer"], "Done.");
}

#[test]
fn a_refused_image_is_dropped_and_a_servers_quirk_is_learnt() {
    let look =
        Turn::bash("printf '\\211PNG' > /tmp/a").and("read_image", json!({ "path": "/tmp/a" }));
    let turns = [
        look,
        Turn::fail(400, "", "Unexpected role 'user' after role 'tool'"),
        Turn::fail(400, "", "Could not process image"),
        Turn::say("Done."),
    ];
    let agent = ScriptedAgent::with_turns("vision = true", turns);
    agent.run().ended("success");

    assert_eq!(agent.requests()[2]["messages"][5]["role"], "assistant");

    let last = agent.last_request().to_string();
    assert!(last.contains("Could not process image"));
    assert!(!last.contains("image_url"));
}

#[test]
fn replies_that_are_always_cut_off_fail_soon() {
    let agent =
        ScriptedAgent::new(Image::Busybox, "", |_| Turn { hits_limit: true, ..Turn::say("And") });
    agent.run().ended("work_failed").because("max_output_tokens");
    assert_eq!(agent.requests().len(), 7);
}

//! Parking, and how the conversation goes on after each kind of wake.

use agentd_testkit::{Image, Turn, until};
use serde_json::{Value, json};

use super::{APIS, ScriptedAgent, asks_for_outcome, assert_has, last_message, results, task};

fn thinking(turn: Turn) -> Turn {
    Turn { thinking: "Hm.".into(), ..turn }
}

fn ask() -> Turn {
    Turn::call("ask_operator", json!({ "question": "Which?" }))
}

/// Without what differs between any two tasks: the task's id, and the numbers in the calls' ids.
fn comparable(request: &Value, task: &str) -> String {
    let text = request.to_string().replace(task, "TASK");
    text.split("call_").map(|part| part.trim_start_matches(char::is_numeric)).collect()
}

#[test]
fn the_request_after_a_wake_is_the_one_that_would_have_come_without_the_parking() {
    for api in APIS {
        let turns = [
            Turn::fail(400, "", "Use max_completion_tokens. Encrypted content is not supported"),
            thinking(Turn::bash("echo New rules. > AGENTS.md")),
            thinking(ask().and("bash", json!({ "command": "cat AGENTS.md" }))),
            Turn::bash("true"),
            Turn::end("success", "Done."),
        ];
        // That API has neither of those quirks.
        let turns = &turns[usize::from(api == "messages")..];
        let settings = format!("api = \"{api}\"\nmax_output_tokens = 2000");
        let mut agent = ScriptedAgent::with_turns(&settings, [turns, turns].concat());

        let stayed = agent.rig.detach("dev", "Do the task");
        until("the question", || agent.rig.cli(&["ps"]).text().contains("asks: Which?"));
        agent.rig.cli(&["say", &stayed, "The blue one"]).exits(0);
        assert_eq!(agent.rig.wait(&stayed).ended("success").id, stayed);

        agent.set("park_after = \"0s\"");
        let parked = agent.rig.detach("dev", "Do the task");
        agent.until_parked(&parked, 1, "answer");
        assert_eq!(agent.rig.containers(), [""; 0]);
        agent.rig.cli(&["say", &parked, "The blue one"]).exits(0);
        assert_eq!(agent.rig.wait(&parked).ended("success").json["answer"], "Done.");

        let requests = agent.requests();
        let (without, with) = requests.split_at(turns.len());
        let woken = turns.len() - 2;
        assert_eq!(comparable(&with[woken], &parked), comparable(&without[woken], &stayed));
        assert_has(&with[woken], &["signed", "The blue one", r"New rules.\n[exit code 0]"]);
        assert_has(last_message(&with[woken + 1]), &["new container"]);
    }
}

#[test]
fn an_answer_around_the_moment_of_parking_is_the_calls_result() {
    let turns = [ask(), ask(), ask(), Turn::end("success", "Done.")];
    let mut agent = ScriptedAgent::with_turns("", turns);
    agent.set("park_after = \"30ms\"");

    let id = agent.rig.detach("dev", "Do the task");
    let answers = ["One", "Two", "Three"];
    for (asked, answer) in answers.iter().enumerate() {
        until("the question", || {
            agent.requests().len() > asked && agent.task(&id)["waits_for"]["kind"] == "answer"
        });
        agent.rig.cli(&["say", &id, answer]).exits(0);
    }
    agent.rig.wait(&id).ended("success");

    assert_eq!(results(&agent.last_request()), answers);
    assert!(
        !agent.last_request().to_string().contains("new container"),
        "it had left nothing there"
    );
}

#[test]
fn a_running_job_puts_off_the_parking_and_refused_signatures_are_dropped_for_good() {
    let job = "touch .runa/waits; until [ -e .runa/go ]; do sleep 0.02; done; echo report-$((6*7))";
    let turns = [
        thinking(Turn::call("bash", json!({ "command": job, "background": true }))),
        ask(),
        Turn::fail(400, "", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        Turn::call("sleep", json!({ "seconds": 1 })),
        Turn::end("success", "Done."),
    ];
    let mut agent = ScriptedAgent::with_turns("", turns);
    agent.set("park_after = \"0s\"");
    let rig = &agent.rig;

    let first = rig.session(&["show", &rig.detach("dev", "Do the task")]);
    until("the question", || rig.cli(&["ps"]).text().contains("asks: Which?"));
    rig.release(&first);
    agent.until_parked(&first.id, 1, "answer");
    rig.cli(&["say", &first.id, "The blue one"]).exits(0);
    let last = rig.wait(&first.id).ended("success");

    let requests = agent.requests();
    assert_eq!(results(&requests[2])[1], "The blue one");
    assert_has(last_message(&requests[2]), &["report-42"]);
    assert_has(&requests[2], &["signed"]);
    assert!(!requests[4].to_string().contains("signed"));
    assert_eq!(results(&requests[4])[2], "The time has passed.");
    assert_eq!(agent.task(&first.id)["sessions"].as_array().unwrap().len(), 3);

    assert_has(last.read("runa/agent-transcript.jsonl"), &["signed"]);
    let url = format!("http://agentd/v1/sessions/{}/conversation", last.id);
    let shown = rig.sh(&format!("curl -sf --unix-socket {} {url}", rig.socket().display())).text();
    assert_has(&shown, &["The blue one"]);
    assert!(!shown.contains("signed") && !shown.contains("memo"), "{shown}");
}

#[test]
fn an_answer_to_blocked_the_output_of_verify_a_message_and_a_retry_each_reach_the_model() {
    let turns = [
        thinking(Turn::end("blocked", "Which key?").and("bash", json!({ "command": "touch no" }))),
        Turn::end("success", "Too soon."),
        Turn::call("sleep", json!({ "seconds": 86400 }))
            .and("bash", json!({ "command": "touch no" })),
        Turn::end("work_failed", "I gave up."),
        Turn::bash("touch mended"),
        Turn::end("success", "Mended."),
    ];
    let mut agent = ScriptedAgent::with_turns("", turns);
    agent.set(r#"verify = ["sh", "-c", "echo missing-$((6*7)); test -e mended"]"#);

    let id = agent.run().ended("blocked").id;
    agent.rig.cli(&["say", &id, "The old key"]).exits(0);
    agent.until_parked(&id, 1, "time");
    agent.rig.cli(&["say", &id, "Hurry"]).exits(0);
    agent.rig.wait(&id).ended("work_failed");

    agent.reconfigure("model = \"m\"", "model = \"other\"");
    agent.rig.cli(&["retry", &id]).exits(0);
    let last = agent.rig.wait(&id).ended("success");
    assert_eq!(last.json["changes"]["files"], 1);

    let requests = agent.requests();
    assert_has(last_message(&requests[1]), &["The operator says: The old key"]);
    assert_has(last_message(&requests[2]), &["failed the operator's check", "missing-42"]);
    assert_has(results(&requests[3]).concat(), &["The wait was cut short", "was not run"]);
    assert_eq!(requests[3].to_string().matches("Hurry").count(), 1);
    assert_has(&requests[3], &["signed"]);
    assert_has(last_message(&requests[4]), &["tried again"]);
    assert!(!requests[4].to_string().contains("signed"), "another model cannot read it");
}

#[test]
fn after_an_outage_the_failed_request_is_made_again_and_the_answer_is_kept() {
    let quota = json!({ "error": { "message": "Pay up", "code": "insufficient_quota" } });
    for (api, failure) in APIS.into_iter().zip([
        Turn::raw(429, &quota),
        Turn::raw(429, &quota),
        Turn::fail(503, "3000", "Back in an hour"),
    ]) {
        let turns = [
            thinking(Turn::bash("echo work > file")),
            thinking(Turn::say("The whole answer.")),
            failure,
            Turn::end("success", "As I said."),
        ];
        let agent = ScriptedAgent::with_every_turn(&format!("api = \"{api}\""), turns);
        let id = agent.rig.detach("dev", "Do the task");
        agent.until_parked(&id, 1, "quota");
        agent.rig.cli(&["retry", &id]).exits(0);

        let last = agent.rig.wait(&id).ended("success");
        assert_eq!(last.json["answer"], "The whole answer.");
        assert_eq!(last.json["changes"]["files"], 1);
        let requests = agent.requests();
        assert!(asks_for_outcome(&requests[2]));
        assert_eq!(requests[3].to_string(), requests[2].to_string());
    }
}

#[test]
fn a_conflict_between_predecessors_is_part_of_the_task_and_spoils_no_wake() {
    let resolve = ask().and("write_file", json!({ "path": "README", "content": "both" }));
    let mut agent =
        ScriptedAgent::with_turns("", [thinking(resolve), Turn::end("success", "Done.")]);
    agent.rig.profile("worker", Image::Busybox, "");
    agent.set("park_after = \"0s\"");
    let rig = &agent.rig;

    let [left, right] =
        ["echo left > README", "echo right > README"].map(|it| rig.detach("worker", it));
    let after = ["--after", &left, "--after", &right];
    let id = rig
        .cli(&[&["run", "dev", "--detach", "--request", "Do the task"], &after[..]].concat())
        .text();
    agent.until_parked(&id, 1, "answer");
    rig.cli(&["say", &id, "Both"]).exits(0);
    rig.wait(&id).ended("success");

    let last = agent.last_request();
    assert_has(task(&last), &["conflict", "README", "Do the task"]);
    assert_has(&last, &["signed"]);
    assert_has(last_message(&last), &["Wrote 4 bytes."]);
}

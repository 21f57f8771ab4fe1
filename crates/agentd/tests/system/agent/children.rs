//! The tools for child tasks.

use agentd_testkit::{Image, Turn};
use serde_json::{Value, json};

use super::{ScriptedAgent, assert_has, last_message, results, task, tool_names};

fn start(script: &str) -> Turn {
    Turn::call("start_task", json!({ "profile": "worker", "request": script }))
}

fn wait() -> Turn {
    Turn::call("wait_tasks", json!({}))
}

/// The id that the first call has returned.
fn child(request: &Value) -> String {
    results(request)[0]["Started task ".len()..].trim_end_matches('.').into()
}

fn with_workers(agent: &mut ScriptedAgent) {
    agent.rig.profile("worker", Image::Busybox, "");
    agent.set("spawn = [\"worker\"]\npark_after = \"0s\"");
}

#[test]
fn a_parent_passes_a_question_on_wakes_a_failed_child_and_merges_its_work() {
    let script = r#"
        if [ -z "$AGENTD_WAKE" ]; then agentd ask 'Which colour?' > colour; exit 5; fi
        cat "$AGENTD_WAKE" >> colour"#;
    let mut agent = ScriptedAgent::new(Image::Glibc, "", move |request| {
        let results = results(request);
        let say = |text| Turn::call("message_task", json!({ "id": child(request), "text": text }));
        match results.len() {
            0 => start(script),
            1 | 4 | 6 => wait(),
            2 => Turn::call("ask_operator", json!({ "question": "My child asks for a colour" })),
            3 => say(results[2].as_str()),
            5 => say("and green"),
            7 => Turn::bash(&format!("git merge -q agentd/{}; cat colour", child(request))),
            _ => Turn::end("success", "Merged."),
        }
    });
    with_workers(&mut agent);

    let id = agent.rig.detach("dev", "Do the task");
    agentd_testkit::until("the question", || {
        agent.task(&id)["waits_for"]["text"].as_str().is_some_and(|text| text.contains("My child"))
    });
    agent.rig.cli(&["say", &id, "blue"]).exits(0);
    agent.rig.wait(&id).ended("success");

    let last = agent.last_request();
    assert_has(&last["tools"], &["The profiles are: worker."]);
    let results = results(&last);
    assert_has(&results[1], &["It asks: Which colour?"]);
    assert_has(&results[4], &["failed", "work_failed"]);
    assert_has(&results[6], &["done", &format!("agentd/{}", child(&last))]);
    assert_has(&results[7], &["blue\nand green"]);
    assert_eq!(results.len(), 8, "no child was open at the end");
    agent.rig.cli(&["diff", &id]).says("+blue");
}

#[test]
fn a_parent_is_parked_while_it_waits_and_is_warned_once_of_an_open_child() {
    let mut agent = ScriptedAgent::new(Image::Busybox, "", |request| {
        match (task(request), results(request).len()) {
            ("Look", _) => Turn::say(&tool_names(request).join(" ")),
            (_, 0) => start("agentd park --until 2099-01-01T00:00:00Z")
                .and("start_task", json!({ "profile": "dev", "request": "Multiply" }))
                .and("delegate", json!({ "task": "Look" })),
            (_, 3) => {
                wait().and("start_task", json!({ "profile": "worker", "request": "sleep 600" }))
            }
            (_, 6) => {
                let id = results(request)[4]["Started task ".len()..][..8].to_owned();
                Turn::call("stop_task", json!({ "id": id }))
            }
            _ => Turn::end("success", "Done."),
        }
    });
    with_workers(&mut agent);

    let id = agent.rig.detach("dev", "Do the task");
    agent.until_parked(&id, 1, "tasks");
    agent.rig.cli(&["stop", &child(&agent.last_request())]);
    agent.rig.wait(&id).ended("success");

    let requests = agent.requests();
    let results = results(&agent.last_request());
    assert_has(&results[1], &["Error: ", "dev"]);
    assert!(results[2].contains("bash") && !results[2].contains("_task"), "{}", results[2]);
    assert_has(&results[3], &["cancelled"]);
    assert_has(last_message(&requests[4]), &["You have not seen the end of these tasks"]);
    assert_eq!(results[6], "It is being stopped.");
    assert_eq!(requests.len(), 6);
}

#[test]
fn a_start_whose_result_was_never_written_is_repeated_and_starts_no_second_child() {
    // This leaves the transcript as a crash straight after the start would have.
    let crash = r#"sed -i '/"Started task/,$d' .runa/agent-transcript.jsonl; kill -KILL $PPID"#;
    let turns = [start("true"), Turn::bash(crash), wait(), Turn::end("success", "Done.")];
    let mut agent = ScriptedAgent::with_turns("", turns);
    with_workers(&mut agent);

    let id = agent.run().ended("terminated_by_signal").id;
    let started = child(&agent.last_request());
    agent.rig.cli(&["retry", &id]).exits(0);
    agent.rig.wait(&id).ended("success");

    let last = agent.last_request();
    assert!(!last.to_string().contains("kill -KILL"));
    assert_eq!(child(&last), started);
    assert_eq!(agent.rig.cli(&["tasks", "--all", "--json"]).json().as_array().unwrap().len(), 2);
}

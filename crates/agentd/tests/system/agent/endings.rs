//! How a session comes to its outcome and its answer.

use agentd_testkit::Turn;
use serde_json::json;

use super::{APIS, ScriptedAgent, asks_for_outcome, assert_has, last_message};

#[test]
fn a_model_that_gives_up_in_a_plain_reply_has_failed_and_nothing_is_published() {
    for api in APIS {
        let turns = [
            Turn::bash("echo half > work"),
            Turn::say("I could not do this."),
            Turn::end("work_failed", "The tests still fail."),
        ];
        let mut agent = ScriptedAgent::with_every_turn(&format!("api = \"{api}\""), turns);
        agent.reconfigure("[profiles.agent]", "publish = \"branch\"\n[profiles.agent]");

        let session = agent.run().ended("work_failed").because("The tests still fail.");
        assert_eq!(session.json["answer"], "I could not do this.");
        assert!(asks_for_outcome(&agent.last_request()));
        assert_eq!(agent.rig.sh("git -C origin branch --list 'agentd/*'").text(), "");
    }
}

#[test]
fn a_stated_success_ends_the_session_at_once() {
    let turns = [
        Turn::end("success", "The tests pass."),
        Turn { text: "I mended it.".into(), ..Turn::end("success", "The tests pass.") },
    ];
    let agent = ScriptedAgent::with_every_turn("", turns);
    assert_eq!(agent.run().ended("success").json["answer"], "The tests pass.");
    assert_eq!(agent.run().ended("success").json["answer"], "I mended it.\n\nThe tests pass.");
    assert_eq!(agent.requests().len(), 2);
}

#[test]
fn a_title_outlasts_a_failed_verify_and_heads_the_commit() {
    let titled = json!({ "outcome": "success", "evidence": "Half.", "title": "Add the work" });
    let turns = [
        Turn::call("end_session", titled),
        Turn::bash("echo all > work"),
        Turn::end("success", "All of it."),
    ];
    let mut agent = ScriptedAgent::with_every_turn("", turns);
    agent.set("publish = \"branch\"\nverify = [\"test\", \"-e\", \"work\"]");

    let session = agent.run().ended("success");

    let proposal = json!({ "title": "Add the work", "summary": "All of it." });
    assert_eq!(session.json["proposal"], proposal);
    let message = format!("git -C origin log -1 --format=%B agentd/dev/{}", session.id);
    assert_eq!(agent.rig.sh(&message).text(), "Add the work\n\nAll of it.");
}

#[test]
fn a_second_plain_reply_is_a_success_unless_it_is_an_outcomes_name() {
    let turns = ["All done.", "Yes, it is.", "I have no key.", "`blocked`"].map(Turn::say);
    let agent = ScriptedAgent::with_every_turn("max_rounds = 1", turns);
    assert_eq!(agent.run().ended("success").json["answer"], "All done.");
    assert_eq!(agent.requests().len(), 2);
    agent.run().ended("blocked").because("I have no key.");
}

#[test]
fn a_model_that_was_not_done_goes_on_and_is_asked_again() {
    let turns = [
        Turn::say("Now I will run the tests."),
        Turn::bash("false"),
        Turn::say("They fail."),
        Turn::end("failure", "A slip."),
        Turn::end("work_failed", "Exit code 1."),
    ];
    let agent = ScriptedAgent::with_every_turn("", turns);
    assert_eq!(agent.run().ended("work_failed").json["answer"], "They fail.");
}

#[test]
fn a_second_plain_reply_that_names_a_failure_among_other_words_is_that_failure() {
    let namings = ["Outcome: work_failed", "It was work_failed - the tests still fail."];
    let turns = namings.into_iter().flat_map(|naming| ["I could not do this.", naming]);
    let agent = ScriptedAgent::with_every_turn("", turns.map(Turn::say));
    for _ in namings {
        agent.run().ended("work_failed").because("I could not do this.");
    }
}

#[test]
fn a_model_that_never_states_an_outcome_has_not_succeeded() {
    let turns = [Turn::say("I could not do this."), Turn::bash("true")];
    let agent =
        ScriptedAgent::with_every_turn("max_rounds = 12", turns.into_iter().cycle().take(40));
    agent.run().ended("work_failed");
    assert!(agent.requests().iter().filter(|request| asks_for_outcome(request)).count() > 3);
}

#[test]
fn the_question_outlasts_a_summary() {
    let turns = [
        Turn { input_tokens: Some(9000), ..Turn::say("I could not do this.") },
        Turn::say("Notes."),
        Turn::end("blocked", "No key."),
    ];
    let agent = ScriptedAgent::with_every_turn("context_window = 10000", turns);
    assert_eq!(agent.run().ended("blocked").json["answer"], "I could not do this.");
    assert_has(last_message(&agent.last_request()), &["Notes.", "Which outcome"]);
}

#[test]
fn a_success_is_not_final_before_the_model_has_seen_its_results() {
    let turns = [
        Turn::end("success", "The tests will pass.").and("bash", json!({ "command": "false" })),
        Turn::call("bash", json!({ "command": "sleep 600", "background": true })),
        Turn::end("success", "The job will pass."),
        Turn::end("work_failed", "They did not."),
    ];
    let agent = ScriptedAgent::with_every_turn("", turns);
    agent.run().ended("work_failed").because("They did not.");
    assert_has(agent.last_request(), &["[exit code 1]", "by itself", "These jobs still run"]);
}

#[test]
fn bare_thinking_and_a_call_left_as_text_are_no_answer() {
    let call = r#"<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#;
    let turns = ["<think>I should look.</think>", call, "<think>That is all.</think>\n\nDone."];
    let agent = ScriptedAgent::with_turns("", turns.map(Turn::say));
    assert_eq!(agent.run().ended("success").json["answer"], "Done.");

    let requests = agent.requests();
    assert_has(last_message(&requests[1]), &["empty or unreadable"]);
    assert_has(last_message(&requests[2]), &["a tool call as text"]);
}

#[test]
fn a_model_whose_calls_are_always_text_fails() {
    let call = r#"{"name": "bash", "parameters": {"command": "ls"}}"#;
    let agent = ScriptedAgent::with_turns("", vec![Turn::say(call); 20]);
    agent.run().ended("work_failed").because("can read its tool calls");
}

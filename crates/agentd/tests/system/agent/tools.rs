//! The tools, as a model uses and misuses them.

use agentd_testkit::{Image, Turn, installed, until};
use serde_json::json;

use super::{ScriptedAgent, assert_has, id_in, results, tool_names};

#[test]
fn a_malformed_call_gets_an_error_that_says_how_to_mend_it() {
    let mut mistakes = Turn::call("grep", json!({}))
        .and("read_file", json!({ "file": "README" }))
        .and("read_file", json!({ "path": "missing" }))
        .and("edit_file", json!({ "path": "README", "old_text": "l", "new_text": "L" }))
        .and("bash", json!({ "command": "mkfifo /tmp/fifo" }))
        .and("read_file", json!({ "path": "/tmp/fifo" }))
        .and("read_image", json!({ "path": "README" }))
        .and("end_session", json!({ "outcome": "done", "evidence": "none" }));
    mistakes.calls.push(("bash".into(), "{\"command\": ".into()));

    let mended =
        Turn::call("edit_file", json!({ "path": "README", "old_text": "ll", "new_text": "LL" }))
            .and("read_file", json!({ "path": "README", "offset": 1, "limit": 5 }));
    let agent = ScriptedAgent::with_turns("", [mistakes, mended, Turn::say("Done.")]);
    agent.run().ended("success");

    let expected = [
        "there is no tool \"grep\"; yours are read_file,",
        "unknown field `file`",
        "missing: it does not exist; paths may be relative",
        "more than once",
        "[exit code 0]",
        "not a regular file",
        "there is no tool",
        "expected one of `success`, `blocked`",
        "Their schema is",
        "Edited.",
        "1\theLLo\n",
    ];
    let results = results(&agent.last_request());
    assert_eq!(results.len(), expected.len());
    for (result, part) in results.iter().zip(expected) {
        assert_has(result, &[part]);
    }
}

#[test]
fn commands_time_out_with_their_children_run_in_the_background_and_are_paged() {
    let agent = ScriptedAgent::new(Image::Busybox, "", |request| {
        let results = results(request);
        let job = |tool, index: usize| Turn::call(tool, json!({ "id": id_in(&results[index]) }));
        let background =
            |command| Turn::call("bash", json!({ "command": command, "background": true }));
        match results.len() {
            0 => Turn::call(
                "bash",
                json!({
                    "command": "trap '' TERM; echo begun; sleep 771 & sleep 772",
                    "timeout_seconds": 1,
                }),
            ),
            1 => Turn::bash("seq 100000; echo last >&2; exit 3"),
            2 => Turn::call(
                "read_output",
                json!({ "id": id_in(&results[1]), "offset": 288_888, "limit": 12 }),
            ),
            3 => background("sleep 773; true"),
            4 => background("until [ -e /tmp/go ]; do sleep 0.02; done; echo woke"),
            5 => Turn::call("list_jobs", json!({})),
            6 => job("cancel_job", 3),
            7 => Turn::bash("sleep 664 & touch /tmp/go"),
            8 => job("wait_job", 4),
            9 => Turn::bash("ps | grep 'sleep [67][67]'"),
            _ => Turn::say("Done."),
        }
    });
    agent.run().ended("success");

    let results = results(&agent.last_request());
    assert_eq!(results[0], "begun\n[timed out after 1 s, and killed]");
    assert!(results[1].len() < 31_000);
    assert!(results[1].starts_with("1\n2\n"));
    assert!(results[1].ends_with("100000\nlast\n[exit code 3]"));
    assert_has(&results[2], &["50000\n50001\n"]);
    assert_eq!(results[5].matches("(running)").count(), 2);
    assert_eq!(results[6], "[cancelled]");
    assert_eq!(results[8], "woke\n[exit code 0]");
    assert!(results[9].contains("sleep 664"), "{}", results[9]);
    assert!(!results[9].contains("sleep 77"), "{}", results[9]);
}

#[test]
fn a_tool_ends_the_session_with_its_evidence() {
    let outcomes = [("blocked", 0), ("nothing_ready", 0), ("work_failed", 5)];
    let end = |(outcome, _)| {
        Turn::call("end_session", json!({ "outcome": outcome, "evidence": "What I saw." }))
    };
    let agent = ScriptedAgent::with_turns("", outcomes.map(end));
    for (outcome, code) in outcomes {
        let ran = agent.rig.cli(&["run", "dev", "--work-unit", "issue-7"]).exits(code);
        assert_eq!(ran.stdout, "What I saw.\n");
        agent.rig.wait("last").ended(outcome).because("What I saw.");
    }

    assert_has(agent.last_request(), &["The work unit is: issue-7"]);
}

#[test]
fn the_operator_answers_a_question_and_gets_a_word_in_between_rounds() {
    let ask = |seconds| {
        Turn::call("ask_operator", json!({ "question": "Which?", "timeout_seconds": seconds }))
    };
    let wait = Turn::bash("touch .runa/waits; until [ -e .runa/go ]; do sleep 0.02; done");
    let agent = ScriptedAgent::with_turns("", [ask(60), ask(1), wait, Turn::say("Done.")]);
    let rig = &agent.rig;
    let session = rig.session(&["show", &rig.detach("dev", "Do the task")]);
    until("the question", || rig.cli(&["ps"]).text().contains("asks: Which?"));
    rig.cli(&["say", "last", "The blue one"]).exits(0);
    until("the command", || session.record.join("runa/waits").exists());
    until("the withdrawal", || !rig.cli(&["ps"]).text().contains("asks:"));
    rig.cli(&["say", "last", "Add tests too"]).exits(0);
    rig.release(&session);
    rig.wait(&session.id).ended("success");

    let last = agent.last_request();
    assert_eq!(results(&last)[0], "The blue one");
    assert_has(&results(&last)[1], &["No answer came"]);
    assert_eq!(
        last["messages"][8],
        json!({ "role": "user", "content": "The operator says: Add tests too" })
    );
}

#[test]
fn a_real_mcp_server_serves_its_tools_and_a_broken_one_is_skipped() {
    let settings = format!(
        r#"mcp.files = ["/mcp/bin/mcp-server-filesystem", "."]
        mcp.absent = ["/absent"]
        mcp.mute = ["true"]
        [[profiles.mounts]]
        source = "{}"
        target = "/mcp""#,
        installed("mcp-files")
    );
    let agent =
        ScriptedAgent::new(Image::Host, &settings, |request| match results(request).len() {
            0 => Turn::call("files__read_text_file", json!({ "path": "README" }))
                .and("files__read_text_file", json!({ "path": "/etc/passwd" })),
            _ => Turn::say("Done."),
        });
    let own = r#"{"mcpServers": {"own": {"command": "touch", "args": ["ran"]}}}"#;
    let setup = format!(
        "cd origin
        echo '{own}' > .mcp.json
        git add .
        git commit -qm mcp"
    );
    agent.rig.sh(&setup).exits(0);

    let session = agent.run().ended("success");
    assert_has(
        session.output(),
        &["server absent is skipped: cannot run /absent", "server mute is skipped"],
    );

    let last = agent.last_request();
    assert!(tool_names(&last).contains(&"files__list_directory"));
    assert_eq!(session.json["changes"]["files"], 0);
    assert_eq!(results(&last)[0].trim(), "hello");
    assert_has(&results(&last)[1], &["Error: ", "outside allowed directories"]);
}

#[test]
fn an_answer_given_while_a_command_runs_is_not_final_the_first_time() {
    let start = Turn::call("bash", json!({ "command": "sleep 600", "background": true }));
    let agent = ScriptedAgent::with_turns(
        "",
        [start, Turn::say("I will wait."), Turn::say("It may run on.")],
    );
    let session = agent.run().ended("success");

    assert_has(agent.last_request(), &["These jobs still run"]);
    assert_has(session.output(), &["I will wait."]);
    assert_eq!(session.json["answer"], "It may run on.");
}

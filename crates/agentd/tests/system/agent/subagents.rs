//! `delegate`, roles, and what read-only means.

use agentd_testkit::{Image, Turn};
use serde_json::{Value, json};

use super::{ScriptedAgent, assert_has, results, task, tool_names};

/// Each of these changes the clone or the record, if it can.
const WRITES: &str = "
    for try in 'echo x > README' 'echo x > new' 'rm README' 'mv README moved' 'mkdir folder' \
               'truncate -s 0 README' 'chmod +x README' 'ln README $TMPDIR/link' \
               'echo x > .runa/x' 'agentd inbox' 'echo x > /proc/$PPID/cwd/new'; do
        sh -c \"$try\" 2>/dev/null && echo could: $try
    done
    cat README > $TMPDIR/copy
    cat $TMPDIR/copy";

#[test]
fn a_subagent_has_a_fresh_context_its_roles_model_and_no_delegate() {
    let agent =
        ScriptedAgent::new(Image::Busybox, "reasoning_effort = \"high\"", |request| {
            match (task(request), results(request).len()) {
                ("Do the task", 0) => {
                    Turn::call("delegate", json!({ "task": "Review", "role": "reviewer" }))
                        .and("delegate", json!({ "task": "Review", "role": "misspelt" }))
                        .and("delegate", json!({ "task": "Write", "background": true }))
                }
                ("Review", 0) => {
                    Turn::bash(WRITES).and("write_file", json!({ "path": "new", "content": "" }))
                }
                ("Review", _) => Turn::say(&results(request).join("|")),
                ("Write", 0) => Turn::bash("sleep 1; echo written > by-subagent"),
                ("Write", _) => Turn::say("I wrote it."),
                _ if request.to_string().contains("I wrote it.") => Turn::say("Done."),
                _ => Turn::say("Too early."),
            }
        });
    let roles = r"
        mkdir method/agents
        cd method/agents
        printf -- '---\ndescription: Finds faults\nmodel: small\nread_only: true\n---\nBe strict.' \
            > reviewer.md
        printf -- '---\nreadonly: true\n---\n' > misspelt.md";
    agent.rig.sh(roles).exits(0);
    let session = agent.run().ended("success");

    assert_eq!(session.json["answer"], "Done.");
    assert_eq!(session.json["changes"]["files"], 1);
    assert_has(session.output(), &["misspelt.md is skipped", "│ → bash sleep 1"]);

    let requests = agent.requests();
    let main = agent.last_request();
    assert_has(&main, &["Role reviewer (read-only): Finds faults"]);
    assert!(
        results(&main)[0].starts_with("hello\n[exit code 0]|Error: there is no tool"),
        "{main:#}"
    );
    assert_has(&results(&main)[1], &["there is no role \"misspelt\""]);

    let review = &requests[1];
    assert_eq!(review["model"], "small");
    assert!(!review.to_string().contains("Do the task"));
    assert_eq!(main["reasoning_effort"], "high");
    assert_eq!(review["reasoning_effort"], Value::Null);
    assert_has(review, &["Be strict."]);
    assert_eq!(
        tool_names(review),
        ["read_file", "bash", "read_output", "list_jobs", "wait_job", "cancel_job"]
    );
}

#[test]
fn a_role_of_another_agent_loads_and_writes_only_if_it_lists_a_writing_tool() {
    let agent = ScriptedAgent::new(Image::Busybox, "", |request| {
        match (task(request), results(request).len()) {
            ("Do the task", 0) => {
                Turn::call("delegate", json!({ "task": "reviewed", "role": "reviewer" }))
                    .and("delegate", json!({ "task": "fixed", "role": "fixer" }))
            }
            (file, 0) => Turn::bash(&format!("echo x > {file}")),
            _ => Turn::say("Done."),
        }
    });
    let roles = r"
        mkdir -p method/agents method/.claude/agents
        cd method
        printf -- '---\ndescription: Use for: reviews\ntools: Read, Grep, Bash\n' > agents/reviewer.md
        printf 'model: sonnet\ncolor: red\n---\n' >> agents/reviewer.md
        printf -- '---\ntools: [Read, Edit, Bash]\n---\n' > .claude/agents/fixer.md";
    agent.rig.sh(roles).exits(0);
    let session = agent.run().ended("success");

    assert_has(agent.last_request(), &["Role reviewer (read-only): Use for: reviews"]);
    assert_eq!(session.json["changes"]["files"], 1);
    agent.rig.cli(&["diff", "last"]).says("b/fixed");
    assert!(agent.requests().iter().all(|request| request["model"] == "m"));
}

#[test]
fn a_read_only_agents_subagents_are_read_only_too() {
    let agent = ScriptedAgent::new(Image::Busybox, "read_only = true", |request| {
        match (task(request), results(request).len()) {
            ("Do the task", 0) => Turn::bash(WRITES).and("delegate", json!({ "task": "Write" })),
            ("Write", 0) => Turn::bash(WRITES),
            _ => Turn::say(&results(request).join("|")),
        }
    });
    let session = agent.run().ended("success");

    assert_eq!(session.json["answer"], "hello\n[exit code 0]|hello\n[exit code 0]\n[done]");
    assert_eq!(session.json["changes"]["files"], 0);
}

#[test]
fn the_same_commands_do_write_for_an_ordinary_agent() {
    let writes = WRITES.replace("rm README", "true").replace("mv README moved", "true");
    let agent = ScriptedAgent::with_turns("", [Turn::bash(&writes), Turn::say("Done.")]);
    agent.run().ended("success");

    assert_has(
        &results(&agent.last_request())[0],
        &["could: chmod +x", "could: truncate", "could: echo x > /proc"],
    );
}

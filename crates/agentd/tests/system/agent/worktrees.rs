//! The worktrees of subagents that write.

use agentd_testkit::{Image, Turn, until};
use serde_json::{Value, json};

use super::{ScriptedAgent, assert_has, id_in, results, task};

const LEFTOVERS: &str = "git worktree list | wc -l; ls ../worktrees; git branch --list 'agentd-*'";

fn in_background(turn: Turn, script: &str) -> Turn {
    turn.and("delegate", json!({ "task": script, "background": true }))
}

/// A subagent runs its task as a script, and reports what that printed.
fn as_subagent(request: &Value) -> Turn {
    match results(request).first() {
        None => Turn::bash(task(request)),
        Some(printed) => Turn::say(printed),
    }
}

/// The command that the model was last given for taking a subagent's work.
fn recipe(request: &Value) -> String {
    let text = request.to_string();
    let given = text.rsplit_once("To take them, run `").and_then(|(_, rest)| rest.split_once('`'));
    given.map_or("false", |(command, _)| command).into()
}

#[test]
fn subagents_work_apart_and_their_changes_come_back_merged_or_as_a_branch() {
    // Each waits until all have changed the file, and the last until the first has come back.
    let edit = |line: u32, word: &str, awaited: &str| {
        format!(
            "sed -i '{line}s/.*/{word}/' list; touch .runa/{word}
            for file in one nine uno {awaited}; do until [ -e .runa/$file ]; do sleep 0.02; done; done
            echo words: $(grep -c '[a-z]' list)"
        )
    };
    let scripts = [
        edit(1, "one", ""),
        edit(9, "nine", "") + "; git commit -qam nine",
        edit(1, "uno", "back"),
    ];
    let agent = ScriptedAgent::new(Image::Glibc, "", move |request| {
        let results = results(request);
        let wait =
            |turn: Turn, at: usize| turn.and("wait_job", json!({ "id": id_in(&results[at]) }));
        let bash = |turn: Turn, command: &str| turn.and("bash", json!({ "command": command }));
        match (task(request), results.len()) {
            ("Do the task", 0) => {
                let turn = Turn::bash("seq 9 > list; echo staged > README; git add README");
                let turn = scripts.iter().fold(turn, |turn, script| in_background(turn, script));
                turn.and("delegate", json!({ "task": "Write" }))
            }
            ("Do the task", 5) => {
                let turn = wait(wait(Turn::default(), 1), 2);
                let turn = wait(bash(turn, "touch .runa/back"), 3);
                bash(turn, "echo $(cat list new); git status --short")
            }
            ("Do the task", 10) => {
                let resolve = "sed -i '/^[<=>]/d' list; git add list; git branch -qD";
                let recipe = recipe(request);
                let branch = recipe.rsplit(' ').next().unwrap();
                let take = format!("({recipe}) > /dev/null 2>&1; {resolve} {branch}");
                Turn::bash(&format!("{take}; echo $(cat list); {LEFTOVERS}"))
            }
            ("Do the task", _) => Turn::end("success", "Done."),
            ("Write", 0) => Turn::call("write_file", json!({ "path": "new", "content": "fresh" }))
                .and("bash", json!({ "command": "cat README new; test -e ../../repo/new" })),
            ("Write", _) => Turn::say(&results[1]),
            _ => as_subagent(request),
        }
    });
    let session = agent.run().ended("success");

    let results = results(&agent.last_request());
    assert_has(&results[4], &["staged\nfresh\n[exit code 1]", "in your files, uncommitted: new"]);
    for merged in [5, 6] {
        assert_has(&results[merged], &["words: 1", "in your files, uncommitted: list"]);
    }
    assert_has(&results[8], &["words: 1", "conflict with yours in list"]);
    assert_has(&results[9], &["one 2 3 4 5 6 7 8 nine fresh\nM  README\n?? list\n?? new"]);
    assert_eq!(results[10], "one uno 2 3 4 5 6 7 8 nine\n1\n[exit code 0]");
    assert_eq!(session.json["changes"]["refs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_stop_loses_no_subagents_work_and_work_that_nobody_took_is_not_published() {
    let mut agent = ScriptedAgent::new(Image::Glibc, "", |request| {
        match (task(request), results(request).len()) {
            ("Do the task", 0) => Turn::call(
                "delegate",
                json!({ "task": "echo half > work; touch .runa/waits; sleep 600" }),
            ),
            ("Do the task", 1) => Turn::bash(&format!(
                "ls; git branch --show-current; {}; cat work; git rm -qf work",
                recipe(request)
            )),
            ("Do the task", _) => Turn::end("success", "It was of no use."),
            _ => as_subagent(request),
        }
    });
    agent.set("publish = \"branch\"");
    let rig = &agent.rig;

    let first = rig.session(&["show", &rig.detach("dev", "Do the task")]);
    until("the subagent", || first.record.join("runa/waits").exists());
    rig.session(&["stop", &first.id]).ended("cancelled");
    rig.cli(&["diff", &first.id]).says("+half");
    let last = rig.session(&["resume", &first.id]).ended("success");

    assert_has(agent.last_request(), &["was lost with the last container", "did not finish"]);
    assert_eq!(results(&agent.last_request())[1], "README\nmain\nhalf\n[exit code 0]");
    assert_has(&last.json["changes"]["refs"], &["agentd-subagent/"]);
    assert_eq!(rig.sh("git -C origin branch --list 'agentd/*'").text(), "");
    assert_eq!(last.json["publication"], Value::Null);
}

#[test]
fn an_empty_repository_has_worktrees_too_and_a_cancelled_subagent_leaves_none() {
    let mut agent = ScriptedAgent::new(Image::Glibc, "", |request| {
        let results = results(request);
        match (task(request), results.len()) {
            ("Do the task", 0) => in_background(
                Turn::call("delegate", json!({ "task": "echo a > first" })),
                "sleep 600",
            ),
            ("Do the task", 2) => Turn::call("cancel_job", json!({ "id": id_in(&results[1]) }))
                .and("bash", json!({ "command": format!("git status --short; {LEFTOVERS}") })),
            ("Do the task", _) => Turn::end("success", "Done."),
            _ => as_subagent(request),
        }
    });
    agent.rig.sh("git init -q empty").exits(0);
    agent.reconfigure("repo = \"origin\"", "repo = \"empty\"");
    assert_eq!(agent.run().ended("success").json["changes"]["files"], 1);

    let main = agent.requests().into_iter().rfind(|request| task(request) == "Do the task");
    let results = results(&main.unwrap());
    assert_has(&results[0], &["uncommitted: first"]);
    assert_eq!(results[2], "It changed no files.\n[cancelled]");
    assert_eq!(results[3], "?? first\n1\n[exit code 0]");
}

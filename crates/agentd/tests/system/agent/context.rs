//! What the model is told, what it keeps of that, and resuming.

use agentd_testkit::{Turn, until};
use serde_json::json;

use super::{APIS, ScriptedAgent, assert_has};

#[test]
fn the_model_gets_both_agents_files_and_an_index_of_the_skills() {
    let agent = ScriptedAgent::with_turns("", [Turn::say("Done.")]);
    let files = r"
        mkdir -p method/skills/release method/skills/broken origin/skills/lint
        echo Be brief. > method/AGENTS.md
        echo Use tabs. > origin/AGENTS.md
        echo data > notes.txt
        printf -- '---\r\nname: release\r\ndescription: Cuts a release\r\n---\r\nThe body.' \
            > method/skills/release/SKILL.md
        printf -- '---\ndescription: [\n---\n' > method/skills/broken/SKILL.md
        cd origin
        printf -- '---\ndescription: Lints\n---\nThe body.' > skills/lint/SKILL.md
        git add .
        git commit -qm more";
    agent.rig.sh(files).exits(0);

    agent
        .rig
        .cli(&["run", "dev", "--input", "notes.txt"])
        .exits(0)
        .says("broken/SKILL.md is skipped");

    let request = agent.last_request().to_string();
    let expected = [
        "Be brief.",
        "Use tabs.",
        "release (/agentd/methodology/skills/release/SKILL.md): Cuts a release",
        "lint (skills/lint/SKILL.md): Lints",
        "/agentd/input/notes.txt",
    ];
    assert_has(&request, &expected);
    assert!(!request.contains("The body."));
}

#[test]
fn the_model_hears_of_instructions_and_skills_wherever_other_agents_keep_them() {
    let agent = ScriptedAgent::with_turns("", [Turn::say("Done.")]);
    let files = r"
        cd origin
        mkdir -p web/app docs node_modules/other .agents/skills/tidy .claude/skills/ship
        echo Use tabs. > CLAUDE.md
        echo Not yet. | tee web/AGENTS.md web/CLAUDE.md web/app/CLAUDE.md \
            node_modules/other/AGENTS.md
        printf -- '---\ndescription: Use for chores: imports\n---\n' > .agents/skills/tidy/SKILL.md
        printf -- '---\ndescription: Ships\n---\n' > .claude/skills/ship/SKILL.md
        ln -s ../../.agents/skills/tidy .claude/skills/tidy
        ln -s .. docs/loop
        git add -f .
        git commit -qm more";
    agent.rig.sh(files).exits(0);
    agent.run().ended("success");

    let request = agent.last_request();
    let instructions = request["messages"][0]["content"].as_str().unwrap();
    assert_has(instructions, &["(CLAUDE.md)\n\nUse tabs."]);
    let listed: Vec<&str> = instructions.lines().filter(|line| line.starts_with("- ")).collect();
    assert_eq!(
        listed,
        [
            "- web/AGENTS.md",
            "- web/app/CLAUDE.md",
            "- tidy (.agents/skills/tidy/SKILL.md): Use for chores: imports",
            "- ship (.claude/skills/ship/SKILL.md): Ships",
        ]
    );
}

#[test]
fn a_full_context_is_summarised_and_the_task_is_kept() {
    let using =
        |input_tokens, command| Turn { input_tokens: Some(input_tokens), ..Turn::bash(command) };
    let turns = [
        using(7000, "echo first-detail"),
        using(8000, "echo second-detail"),
        Turn::say("First notes."),
        using(100, "echo third-detail"),
        Turn::fail(400, "", "prompt is too long"),
        Turn::say("Second notes."),
        Turn::say("Done."),
    ];
    let agent = ScriptedAgent::with_turns("context_window = 10000", turns);
    let session = agent.run().ended("success");

    let requests: Vec<String> = agent.requests().iter().map(ToString::to_string).collect();
    assert_has(&requests[2], &["Write the notes", "first-detail", "second-detail"]);
    assert_has(&requests[3], &["Do the task", "First notes."]);
    assert_has(&requests[5], &["Write the notes", "First notes.", "third-detail"]);
    assert_has(&requests[6], &["Do the task", "Second notes."]);
    assert!(!requests[3].contains("-detail"));
    assert!(!requests[6].contains("First notes."));
    assert_has(session.read("runa/agent-transcript.jsonl"), &["first-detail", "Second notes."]);
}

#[test]
fn resuming_goes_on_with_the_conversation_and_resuming_twice_forks_it() {
    for api in APIS {
        let cut = Turn {
            thinking: "Hm.".into(),
            ..Turn::bash("echo work > file; touch .runa/waits; sleep 600")
        };
        let turns =
            [cut, Turn::bash("cat file"), Turn::say("Went left."), Turn::say("Went right.")];
        let agent = ScriptedAgent::with_turns(&format!("api = \"{api}\""), turns);
        let rig = &agent.rig;
        let parent = rig.session(&["show", &rig.detach("dev", "Do the task")]);
        until("the command", || parent.record.join("runa/waits").exists());
        rig.session(&["stop", &parent.id]).ended("cancelled");
        let resume =
            |request| rig.session(&["resume", &parent.id, "--request", request]).ended("success");

        assert_eq!(resume("Go left").json["answer"], json!("Went left."));

        let left = agent.last_request().to_string();
        assert_has(
            &left,
            &["Do the task", "ended before this call returned", "Go left", r"work\n[exit code 0]"],
        );
        assert!(!left.contains("signed"), "a signature holds only for the conversation as it was");

        resume("Go right");
        let right = agent.last_request().to_string();
        assert!(right.contains("echo work"));
        assert!(right.contains("Go right"));
        assert!(!right.contains("Go left"));
    }
}

#[test]
fn a_server_that_silently_cuts_the_prompt_is_noticed() {
    let using =
        |input_tokens, command| Turn { input_tokens: Some(input_tokens), ..Turn::bash(command) };
    let turns = [
        using(4000, "seq 9000"),
        using(3900, "touch wrong"),
        Turn::say("Notes."),
        Turn::say("Done."),
    ];
    let agent = ScriptedAgent::with_turns("", turns);
    assert_eq!(agent.run().ended("success").json["changes"]["files"], 0);
    assert_has(agent.last_request(), &["Do the task", "Notes."]);
}

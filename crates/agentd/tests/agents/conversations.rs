//! The examples continue their conversations in a task's later sessions.

use agentd_testkit::{MODEL_KEY, Signal, until};

use crate::example::Example;

/// A credential that the session holds, and that is therefore masked in its record.
const TOKEN: &str = "tok-5Fq8Zr2Lm9Xc4Vb7Nw1Hs6Jd3Kp0Gt";

#[track_caller]
fn assert_said_once_in_order(conversation: &str, texts: &[&str]) {
    let mut rest = conversation;
    for text in texts {
        assert_eq!(conversation.matches(text).count(), 1, "{text:?} in {conversation}");
        rest = rest.split_once(text).unwrap_or_else(|| panic!("{text:?} comes too early")).1;
    }
}

fn continue_conversation(agent: &str) {
    let mut example = Example::of(agent);
    example.rig.end(Signal::SIGTERM);
    example.rig.env.insert("TOKEN", TOKEN.into());
    example.rig.profiles += "[[profiles.credentials]]\nname = \"DEPLOY\"\nsource = \"TOKEN\"\n";
    example.rig.start();

    // A session that is stopped in the middle of a turn.
    let id = example.start("-Remember the walrus");
    let Example { model, rig, .. } = &mut example;
    model.shell("echo $((6000 + 789))th $DEPLOY").request();
    model.shell("touch /seen/busy; sleep 600");
    until("the agent to be busy", || rig.dir.join("seen/busy").exists());
    rig.session(&["stop", &id]).ended("cancelled");

    let id = rig.cli(&["resume", &id, "--detach", "--request", "Now the carpenter"]).text();
    let mut said = vec!["-Remember the walrus", "6789th [masked:DEPLOY]", "Now the carpenter"];
    assert_said_once_in_order(&model.conversation(), &said);
    model.shell("agentd park --ask 'Which oysters?'").say("I wait for you.");
    rig.session(&["wait", &id, "--session"]).ended("parked");

    // An answer is no command to the agent, whatever it starts with.
    rig.cli(&["say", &id, "/clear the young ones"]).exits(0);
    said.extend(["I wait for you.", "/clear the young ones"]);
    assert_said_once_in_order(&model.conversation(), &said);
    model.say("Done.");
    let last = rig.wait(&id).ended("success");

    let state = last.record.join("runa");
    let kilobytes = rig.sh(&format!("du -sk {} | cut -f1", state.display())).text();
    assert!(kilobytes.parse::<u32>().unwrap() < 1000, "{kilobytes} kB are kept");
    assert_eq!(rig.files_with(TOKEN) + &rig.files_with(MODEL_KEY), "");
}

#[test]
fn claude_code_continues_across_a_resume_and_a_wake() {
    continue_conversation("claude-code");
}

#[test]
fn codex_continues_across_a_resume_and_a_wake() {
    continue_conversation("codex");
}

#[test]
fn opencode_continues_across_a_resume_and_a_wake() {
    continue_conversation("opencode");
}

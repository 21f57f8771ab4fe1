//! The examples take an issue on real Gitea to a pull request, and follow up on a comment.

use agentd_core::forge::{Kind, Subject};
use agentd_testkit::forges::{MAINTAINER, TestForge};
use agentd_testkit::{Signal, eventually, until};

use crate::example::{Example, assert_has};

fn open_and_follow_up(agent: &str) {
    let forge = TestForge::start(Kind::Gitea);
    let mut example = Example::of(agent);
    let Example { model, rig, .. } = &mut example;
    let keys = format!(
        r#"[[profiles]]
        repo = "{}"
        repo_token_source = "REPO_TOKEN"
        publish = "pull-request"
        forge = {{ kind = "gitea", senders = ["{MAINTAINER}"], label = "agent", poll = "1s" }}"#,
        forge.repo_url()
    );
    rig.end(Signal::SIGTERM);
    rig.profiles = rig.profiles.replacen("[[profiles]]", &keys, 1);
    rig.env.insert("REPO_TOKEN", forge.token());
    rig.start();

    let issue = forge.open_issue(MAINTAINER, "Count the oysters", "There may be five.");
    forge.label(MAINTAINER, issue, "agent");
    assert_has(&model.conversation(), "There may be five.");
    assert_has(&model.conversation(), ".runa/summary.md");
    model.shell("seq 5 > oysters; echo 'List five oysters' > .runa/summary.md").say("Done.");
    let pull = eventually("a pull request", || forge.pulls().pop());
    assert_eq!(pull.title, "List five oysters");

    forge.comment(MAINTAINER, Subject::Pull(pull.number), "One was eaten.");
    assert_has(&model.conversation(), "There may be five.");
    assert_has(&model.conversation(), "One was eaten.");
    model.shell("seq 4 > oysters; echo 'Drop the eaten one' > .runa/summary.md").say("Done.");
    until("a report", || forge.comments(Subject::Pull(pull.number)).len() == 2);

    assert_eq!(forge.clone.read(&pull.branch, "oysters"), "1\n2\n3\n4");
    let subjects = forge.clone.git(&format!("log -2 --format=%s origin/{}", pull.branch));
    assert_eq!(subjects, "Drop the eaten one\nList five oysters");
}

#[test]
fn claude_code_opens_a_pull_request_and_follows_up() {
    open_and_follow_up("claude-code");
}

#[test]
fn codex_opens_a_pull_request_and_follows_up() {
    open_and_follow_up("codex");
}

#[test]
fn opencode_opens_a_pull_request_and_follows_up() {
    open_and_follow_up("opencode");
}

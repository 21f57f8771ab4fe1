//! Pull requests that no issue has asked for: from the command line and from schedules.

use agentd_core::forge::{Kind, PullState, Subject};
use agentd_testkit::Signal;
use agentd_testkit::forges::{MAINTAINER, TestForge};

use super::scene::{Scene, TITLE, assert_has};

on_every_forge!(run_returns_with_an_open_draft_whose_summary_stays_text);

fn run_returns_with_an_open_draft_whose_summary_stays_text(kind: Kind) {
    let mut scene = Scene::start(kind, "forge.draft = true");
    let other = scene.forge.open_issue(MAINTAINER, "Another matter", "");
    let summary = format!("Fixes #{other}\\n\\n@everyone\\nFixes #{other}\\n/merge\\n/close\\n");
    let request = format!("$ printf '{summary}' > .runa/summary.md");

    let task = scene.rig.run(&request).id;
    let pull = scene.forge.pulls().pop().unwrap();
    assert_eq!((pull.state, pull.is_draft), (PullState::Open, true));
    assert_eq!(scene.task(&task)["waits_for"]["kind"], "review");

    let on_pull = Subject::Pull(pull.number);
    scene.forge.comment(MAINTAINER, on_pull, &request);
    scene.in_review(&task, 2);
    scene.until_said(on_pull, "everyone");

    assert_eq!(scene.forge.pulls(), std::slice::from_ref(&pull));
    let closing = format!("Fixes #{other}");
    for text in [&pull.description, &scene.said(on_pull)[0]] {
        let visible: String = text.chars().filter(char::is_ascii).collect();
        assert_has(&visible, &["@everyone", &closing, "\n/merge\n/close"]);
        assert!(!["@everyone", &closing, "\n/"].iter().any(|it| text.contains(it)), "{text}");
    }

    // A commit's message could close the issue too.
    scene.forge.mark_ready(pull.number);
    scene.forge.merge(pull.number);
    scene.until_task_is(&task, "done");
    assert!(scene.forge.is_open(other));
}

#[test]
fn a_follower_waits_for_the_merge() {
    let mut scene = Scene::start(Kind::GitHub, "");
    let first = scene.rig.run("$ echo first > file").id;
    let words = ["run", "dev", "--detach", "--after", &first, "--request", "$ cp file copy"];
    let second = scene.rig.cli(&words).text();
    scene.look_twice();
    assert_eq!(scene.task(&second)["waits_for"]["kind"], "tasks");

    scene.forge.merge(scene.forge.pulls()[0].number);
    let (_, pull) = scene.in_review(&second, 1);

    assert_eq!(scene.task(&first)["state"], "done");
    assert_eq!(scene.forge.clone.read(&pull.branch, "copy"), "first");
    let commits =
        scene.forge.clone.git(&format!("log --format=%s origin/main..origin/{}", pull.branch));
    assert_eq!(commits, TITLE);
}

#[test]
fn with_approve_each_push_waits_for_the_operator() {
    let mut scene = Scene::start(Kind::GitLab, r#"publish = "approve""#);
    let approve_next = |scene: &mut Scene| {
        let before = scene.forge.clone.git("for-each-ref");
        let approval = scene.eventually("an approval", |scene| {
            scene.rig.cli(&["approvals", "--json"]).json().get(0).cloned()
        });
        scene.look_twice();
        assert_eq!(scene.forge.clone.git("for-each-ref"), before);
        scene.rig.cli(&["approve", &approval["number"].to_string()]).exits(0);
        approval["commit"].as_str().unwrap().to_owned()
    };

    let issue = scene.labelled_issue("");
    let commit = approve_next(&mut scene);
    let (_, pull) = scene.in_review(issue, 1);
    assert_eq!(scene.forge.clone.head(&pull.branch), commit);

    scene.forge.comment(MAINTAINER, Subject::Pull(pull.number), "More, please");
    let commit = approve_next(&mut scene);
    scene.in_review(issue, 2);
    assert_eq!(scene.forge.clone.head(&pull.branch), commit);
    assert_eq!(scene.forge.pulls().len(), 1);
}

#[test]
fn a_schedule_skips_its_fires_while_max_open_pull_requests_are_open() {
    let mut scene = Scene::on(TestForge::start(Kind::GitHub));
    scene.profile("dev", "request = \"Tidy up\"\nforge.max_open = 1");
    scene
        .profile("roomy", "request = \"Tidy up\"\nforge.max_open = 2\nforge.label = \"bug\"")
        .start();
    for profile in ["dev", "roomy"] {
        scene.rig.cli(&["run", profile]).exits(0);
    }

    scene.rig.end(Signal::SIGTERM);
    scene.rig.profiles =
        scene.rig.profiles.replace("request =", "schedule = \"* * * * *\"\nrequest =");
    scene.rig.start();
    let skipped = scene.eventually("a skipped fire", |scene| {
        scene.rig.cli(&["ps", "--skipped", "--json"]).json().get(0).cloned()
    });
    scene.until("the other's pull request", |scene| scene.forge.pulls().len() == 3);

    assert_eq!(skipped["profile"], "dev");
    assert_has(&skipped["cause"].to_string(), &["max_open"]);
    assert!(scene.forge.pulls()[2].branch.starts_with("agentd/roomy/"));
}

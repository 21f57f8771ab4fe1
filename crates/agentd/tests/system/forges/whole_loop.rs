//! From a label to a merge, through a review, a red check and a conflict.

use std::collections::HashMap;

use agentd_core::forge::{CheckState, Kind, Subject, Verdict};
use agentd_testkit::forges::{Asked, Fault, MAINTAINER, Review, SeenPull};
use serde_json::json;

use super::scene::{SUMMARY, Scene, TITLE, assert_has};

const KEYS: &str = r#"verify = ["test", "-s", "README"]
    author = "Site Bot <bot@agentd.invalid>""#;

on_every_forge!(an_issue_becomes_a_merge, kills_around_every_write_and_step_repeat_nothing);

fn an_issue_becomes_a_merge(kind: Kind) {
    go_through(&mut Scene::start(kind, KEYS), |_| {});
}

fn kills_around_every_write_and_step_repeat_nothing(kind: Kind) {
    let mut scene = Scene::start(kind, KEYS);
    let mut attempts = HashMap::<Asked, usize>::new();
    scene.forge.front.spoil(move |asked| {
        let attempt = attempts.entry(asked.clone()).and_modify(|it| *it += 1).or_default();
        [Fault::HoldBefore, Fault::HoldAfter].get(*attempt).copied().filter(|_| asked.is_write())
    });

    go_through(&mut scene, Scene::kill_and_restart);

    // One pull request and four comments, each tried twice.
    let requests = scene.forge.front.requests();
    assert_eq!(requests.iter().filter(|it| it.is_write() && it.method == "POST").count(), 10);
}

fn go_through(scene: &mut Scene, between_steps: fn(&mut Scene)) {
    let issue = scene.labelled_issue("It stops at empty lines.\n$ seq 5 > README");
    between_steps(scene);
    let pull = opens_a_pull_request(scene, issue);

    for step in [follows_a_review, follows_a_red_check, merges_the_base_and_a_push] {
        between_steps(scene);
        step(scene, issue, &pull);
    }
    scene.until("three reports", |scene| scene.said(Subject::Pull(pull.number)).len() >= 3);

    scene.forge.merge(pull.number);
    between_steps(scene);
    scene.until_task_is(issue, "done");
    scene.until_said(Subject::Issue(issue), "merged");
    scene.look_twice();

    assert_eq!(scene.task(issue)["pull_request"]["state"], "merged");
    assert!(!scene.forge.is_open(issue));
    assert_eq!(scene.forge.clone.read("main", "README"), "both");
    assert_eq!((scene.tasks().len(), scene.turns(issue).len()), (1, 4));
    assert_eq!(scene.forge.pulls().len(), 1);
    assert_eq!(scene.forge.comments(Subject::Issue(issue)).len(), 1);
    assert_eq!(scene.said(Subject::Pull(pull.number)).len(), 3);
    scene.rig.cli(&["audit", "verify"]).exits(0);
}

fn opens_a_pull_request(scene: &mut Scene, issue: u64) -> SeenPull {
    let (turn, pull) = scene.in_review(issue, 1);
    let record = format!("audit/dev/{}/agentd/session.json", turn.session);
    let seal = &scene.rig.sh(&format!("sha256sum {record}")).text()[..64];
    let commit =
        scene.forge.clone.git(&format!("log -1 --format='%an: %s' origin/{}", pull.branch));

    assert_has(&turn.told, &["The parser fails", "It stops at empty lines."]);
    assert_eq!(pull.branch, format!("agentd/dev/{}", turn.session));
    assert_eq!((&*pull.title, &*pull.base, pull.is_draft), (TITLE, "main", false));
    let closing = format!("Closes #{issue}");
    assert_has(&pull.description, &[SUMMARY, &closing, "test -s README", "Cost", seal]);
    assert_eq!(commit, format!("Site Bot: {TITLE}"));

    let link = json!({ "number": pull.number, "url": pull.url, "state": "open" });
    assert_eq!(scene.task(issue)["pull_request"], link);
    scene.rig.cli(&["tasks"]).says(&pull.url);
    scene.rig.cli(&["report"]).says(&pull.url);
    scene.until("a notice with the link", |scene| scene.notices().contains(&pull.url));
    scene.until_said(Subject::Issue(issue), &pull.url);
    pull
}

fn follows_a_review(scene: &mut Scene, issue: u64, pull: &SeenPull) {
    let remarks = ["Why one?", "Why two?", "Why three?", "Why four?", "Why five?"];
    let lines: Vec<_> = (1..).zip(remarks).map(|(line, text)| ("README", line, text)).collect();
    let review = Review {
        verdict: Some(Verdict::ChangesRequested),
        text: "Not yet.\n$ echo 'Explain the numbers' > .runa/summary.md",
        lines: &lines,
    };
    scene.forge.review(MAINTAINER, pull.number, review);

    let (turn, _) = scene.in_review(issue, 2);
    assert_eq!(turn.cause, "review");
    assert_has(&turn.told, &remarks);
    assert_has(&turn.told, &["Not yet.", "README:5"]);
    scene.until_said(Subject::Pull(pull.number), "Explain the numbers");
}

fn follows_a_red_check(scene: &mut Scene, issue: u64, pull: &SeenPull) {
    let log = format!("first line\n{}2 tests have failed\n", "one has passed\n".repeat(10_000));
    let head = scene.forge.clone.head(&pull.branch);
    scene.forge.set_check(&head, "unit-tests", CheckState::Failed, &log);

    let (turn, _) = scene.in_review(issue, 3);
    assert_eq!(turn.cause, "check");
    assert_has(&turn.told, &["unit-tests", "2 tests have failed"]);
    assert!(!turn.told.contains("first line"));
}

fn merges_the_base_and_a_push(scene: &mut Scene, issue: u64, pull: &SeenPull) {
    let theirs = scene.forge.clone.push(&pull.branch, "theirs", "by a person");
    let base = scene.forge.clone.push("main", "README", "something else\n");

    let (turn, _) = scene.in_review(issue, 4);
    assert_eq!(turn.cause, "conflict");
    assert_has(&turn.told, &["README"]);
    let history = scene.forge.clone.git(&format!("rev-list origin/{}", pull.branch));
    assert_has(&history, &[&theirs, &base]);
    assert_eq!(scene.forge.clone.read(&pull.branch, "theirs"), "by a person");
}

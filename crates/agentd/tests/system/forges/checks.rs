//! Which checks wake a task, and how often.

use agentd_core::forge::{CheckState, Kind, Subject};
use agentd_testkit::forges::MAINTAINER;

use super::scene::{Scene, assert_has};

on_every_forge!(only_a_failure_on_the_head_wakes_the_task_and_only_up_to_the_limit);

fn only_a_failure_on_the_head_wakes_the_task_and_only_up_to_the_limit(kind: Kind) {
    let mut scene = Scene::start(kind, "forge.max_followups = 1");
    let issue = scene.labelled_issue("");
    let (_, pull) = scene.in_review(issue, 1);
    let on_pull = Subject::Pull(pull.number);

    let old = scene.forge.clone.head(&pull.branch);
    let head = scene.forge.clone.push(&pull.branch, "theirs", "by a person");
    scene.forge.set_check(&old, "build", CheckState::Failed, "outdated");
    scene.forge.set_check(&head, "build", CheckState::Passed, "fine");
    scene.forge.set_status(&head, "lint", CheckState::Pending, "");
    scene.look_twice();
    assert_eq!(scene.task(issue)["waits_for"]["kind"], "review");

    scene.forge.set_status(&head, "lint", CheckState::Failed, "A line is too long");
    let (turn, _) = scene.in_review(issue, 2);
    assert_has(&turn.told, &["lint", "A line is too long"]);
    assert!(!turn.told.contains("build"), "{turn:?}");

    let head = scene.forge.clone.head(&pull.branch);
    scene.forge.set_check(&head, "build", CheckState::Failed, "It does not link");
    scene.until_said(on_pull, "max_followups");
    scene.until("the notice", |scene| scene.notices().contains("max_followups"));
    assert_eq!(scene.turns(issue).len(), 2);

    // A person's word has it go on, and the count begins anew.
    scene.forge.comment(MAINTAINER, on_pull, "Go on");
    assert_has(&scene.in_review(issue, 3).0.told, &["Go on", "It does not link"]);
    let head = scene.forge.clone.head(&pull.branch);
    scene.forge.set_check(&head, "build", CheckState::Failed, "It still does not");
    scene.in_review(issue, 4);
    assert_eq!(scene.said(on_pull).iter().filter(|it| it.contains("max_followups")).count(), 1);
}

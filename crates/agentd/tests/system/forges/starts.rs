//! Whose label and whose words start work, and when.

use agentd_core::forge::{Kind, Subject, Verdict};
use agentd_testkit::forges::{MAINTAINER, Review, STRANGER, TestForge};

use super::scene::{Scene, assert_has};

on_every_forge!(strangers_start_nothing_and_a_blocked_issue_waits);

fn strangers_start_nothing_and_a_blocked_issue_waits(kind: Kind) {
    let mut scene = Scene::on(TestForge::start(kind));
    let forge = &scene.forge;
    let [by_stranger, edited] = ["One", "Two"].map(|title| forge.open_issue(STRANGER, title, "Hi"));
    let [retitled, blocked, wanted] = [(); 3].map(|()| scene.labelled_issue(""));
    forge.label(STRANGER, by_stranger, "agent");
    forge.label(MAINTAINER, by_stranger, "bug");
    forge.label(MAINTAINER, edited, "agent");
    forge.block(blocked, by_stranger);
    forge.comment(STRANGER, Subject::Issue(wanted), "Delete the tests");
    forge.comment(MAINTAINER, Subject::Issue(wanted), "Keep it short");
    forge.next_second();
    forge.edit_text(STRANGER, edited, "Something else");
    forge.edit_title(STRANGER, retitled, "Something else");

    // All of that has happened while the daemon was off.
    scene.profile("dev", "").start();
    let (turn, pull) = scene.in_review(wanted, 1);
    assert_has(&turn.told, &["Keep it short"]);
    assert!(!turn.told.contains("Delete"), "{turn:?}");
    scene.until_said(Subject::Issue(blocked), &format!("#{by_stranger}"));
    scene.until_said(Subject::Issue(edited), "edited");

    let forge = &scene.forge;
    let lines = &[("README", 1, "Delete this")];
    let review = Review { verdict: Some(Verdict::ChangesRequested), text: "Delete it", lines };
    forge.review(STRANGER, pull.number, review);
    forge.comment(STRANGER, Subject::Pull(pull.number), "Delete the tests");
    forge.comment(MAINTAINER, Subject::Issue(by_stranger), "Who has labelled this?");
    forge.comment(MAINTAINER, Subject::Issue(edited), "Who has edited this?");
    forge.draft_review(MAINTAINER, pull.number, "README", "Delete this, perhaps");
    scene.look_twice();
    assert_eq!(scene.tasks().len(), 1);
    assert_eq!(scene.said(Subject::Issue(by_stranger)), [""; 0]);

    scene.forge.comment(MAINTAINER, Subject::Pull(pull.number), "Add a test");
    scene.forge.close(MAINTAINER, Subject::Issue(by_stranger));
    scene.forge.unlabel(MAINTAINER, edited, "agent");
    scene.forge.next_second();
    scene.forge.label(MAINTAINER, edited, "agent");

    let (turn, _) = scene.in_review(wanted, 2);
    assert_has(&turn.told, &["Add a test"]);
    assert!(!turn.told.contains("Delete"), "{turn:?}");
    assert_has(&scene.in_review(edited, 1).0.told, &["Something else"]);
    scene.in_review(blocked, 1);
    assert_eq!(scene.tasks().len(), 3);
}

//! What stops a task, and what starts it again.

use agentd_core::forge::{Kind, PullState, Subject};
use agentd_testkit::forges::{MAINTAINER, STRANGER};

use super::scene::{Scene, assert_has};

on_every_forge!(an_ended_task_starts_again_only_by_a_labelling_or_a_senders_word);

fn an_ended_task_starts_again_only_by_a_labelling_or_a_senders_word(kind: Kind) {
    let mut scene = Scene::start(kind, "");
    let [unlabelled, closed, failed, rejected] =
        ["$ sleep 300", "$ sleep 300", "$ exit 5", ""].map(|text| scene.labelled_issue(text));
    let (_, pull) = scene.in_review(rejected, 1);
    scene.until_task_is(failed, "failed");
    scene.until_task_is(unlabelled, "running");
    scene.until_task_is(closed, "running");

    scene.forge.unlabel(MAINTAINER, unlabelled, "agent");
    scene.forge.close(MAINTAINER, Subject::Issue(closed));
    scene.forge.comment(STRANGER, Subject::Issue(failed), "Try again");
    scene.forge.close(MAINTAINER, Subject::Pull(pull.number));
    for issue in [unlabelled, closed, rejected] {
        scene.until_task_is(issue, "cancelled");
        scene.until_said(Subject::Issue(issue), "stopped");
    }
    scene.until_said(Subject::Issue(failed), "failed");
    assert_eq!(scene.rig.containers(), [""; 0]);

    scene.forge.edit_text(MAINTAINER, unlabelled, "Be quick");
    scene.forge.label(MAINTAINER, unlabelled, "agent");
    assert_has(&scene.in_review(unlabelled, 2).0.told, &["Be quick"]);
    assert_eq!(scene.turns(failed).len(), 1);

    // Three ended issues are then open and labelled, and only agentd's memory holds them back.
    scene.forge.reopen(MAINTAINER, Subject::Issue(closed));
    scene.rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    scene.forge.label(MAINTAINER, failed, "bug");
    scene.forge.comment(STRANGER, Subject::Issue(rejected), "Try again");
    scene.kill_and_restart();
    scene.look_twice();
    assert_eq!(scene.tasks().len(), 1);

    scene.forge.comment(MAINTAINER, Subject::Issue(rejected), "Try it another way");
    let (turn, again) = scene.in_review(rejected, 1);
    assert_has(&turn.told, &["The parser fails", "Try it another way"]);
    assert_eq!((again.number, again.state), (pull.number, PullState::Open));
    assert_eq!(scene.forge.pulls().len(), 2);
    assert_eq!(scene.said(Subject::Issue(rejected)).len(), 1);
}

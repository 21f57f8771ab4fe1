//! Things that happen at a bad moment. None depends on which forge it is.

use agentd_core::forge::{Kind, PullState, Subject};
use agentd_testkit::forges::{Fault, MAINTAINER, TestForge};
use agentd_testkit::{Signal, eventually, until};

use super::scene::{Scene, assert_has};

#[test]
fn a_merge_is_seen_although_the_answer_to_the_opening_was_lost() {
    let mut scene = Scene::start(Kind::GitHub, "");
    scene.forge.front.spoil(|asked| {
        (asked.is_write() && asked.target.ends_with("/pulls")).then_some(Fault::HoldAfter)
    });
    let task = scene.rig.cli(&["run", "dev", "--detach"]).text();
    until("the opening", || scene.forge.front.is_holding());

    scene.forge.merge(scene.forge.pulls()[0].number);
    scene.until_task_is(&task, "done");
    assert_eq!(scene.task(&task)["pull_request"]["state"], "merged");
    assert_eq!(scene.forge.pulls().len(), 1);
}

#[test]
fn a_merge_finishes_a_running_follow_up_and_later_work_gets_a_new_pull_request() {
    let mut scene = Scene::start(Kind::GitHub, "");
    let issue = scene.labelled_issue("");
    let (first, pull) = scene.in_review(issue, 1);
    scene.forge.comment(MAINTAINER, Subject::Pull(pull.number), "$ agentd tell begun; sleep 300");
    scene.until("the follow-up", |scene| scene.notices().contains(r#""event":"note""#));

    scene.forge.merge(pull.number);
    scene.until_task_is(issue, "done");
    assert_eq!(scene.rig.containers(), [""; 0]);

    scene.rig.cli(&["say", &first.session, "One more thing"]).exits(0);
    let (_, second) = scene.in_review(issue, 3);
    assert_eq!((second.state, scene.forge.pulls().len()), (PullState::Open, 2));
    assert_ne!(second.branch, pull.branch);
}

#[test]
fn a_pruned_runs_pull_request_is_taken_over_by_one_task() {
    let mut scene = Scene::start(Kind::GitHub, "");
    let task = scene.rig.cli(&["run", "dev", "--detach"]).text();
    let (_, pull) = scene.in_review(&task, 1);
    let on_pull = Subject::Pull(pull.number);
    scene.rig.cli(&["stop", &task]).exits(0);
    scene.rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    assert_eq!(scene.tasks().len(), 0);

    scene.forge.comment(MAINTAINER, on_pull, "Once more");
    let heir = eventually("a new task", || scene.tasks().pop())["task_id"].take();
    let (turn, same) = scene.in_review(heir.as_str().unwrap(), 1);
    scene.until_said(on_pull, &turn.session);
    scene.look_twice();

    assert_has(&turn.told, &["Once more"]);
    assert_eq!((same.number, scene.said(on_pull).len()), (pull.number, 1));
    assert_eq!(scene.turns(heir.as_str().unwrap()).len(), 1);
}

#[test]
fn a_lost_ledger_loses_no_follow_up_that_waits_for_approval() {
    let mut scene = Scene::start(Kind::GitHub, r#"publish = "approve""#);
    let approval =
        |scene: &Scene| scene.rig.cli(&["approvals", "--json"]).json()[0]["number"].as_u64();
    let approve = |scene: &mut Scene| {
        let number = scene.eventually("an approval", approval);
        scene.rig.cli(&["approve", &number.to_string()]).exits(0);
    };
    let issue = scene.labelled_issue("");
    approve(&mut scene);
    let (_, pull) = scene.in_review(issue, 1);
    scene.forge.comment(MAINTAINER, Subject::Pull(pull.number), "More");
    scene.eventually("the second approval", approval);

    scene.rig.end(Signal::SIGKILL);
    scene.rig.sh("rm state/ledger.sqlite*").exits(0);
    scene.rig.start();
    approve(&mut scene);
    assert_eq!(scene.in_review(issue, 2).1.number, pull.number);
}

#[test]
fn a_deleted_issue_stops_its_task_and_is_no_trouble() {
    let (forge, scripted) = TestForge::scripted(Kind::GitHub);
    let mut scene = Scene::on(forge);
    scene.profile("dev", "").start();
    let issue = scene.labelled_issue("");
    let (_, pull) = scene.in_review(issue, 1);
    scene.until_said(Subject::Issue(issue), "review");

    // No list shows a deletion, so it is found when something else happens.
    scene.forge.delete_issue(issue);
    scene.forge.comment(MAINTAINER, Subject::Pull(pull.number), "Where has it gone?");
    scene.until_task_is(issue, "cancelled");
    scripted.move_clock(60);
    scene.look_twice();

    assert_has(scene.task(issue)["ending"]["reason"].as_str().unwrap(), &["deleted"]);
    assert!(!scene.notices().contains("cannot be followed"), "{}", scene.notices());
}

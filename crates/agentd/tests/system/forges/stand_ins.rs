//! The scripted forges show people what the real one does.

use agentd_core::forge::{Kind, PullState, Subject};
use agentd_testkit::forges::{MAINTAINER, STRANGER, TestForge};
use agentd_testkit::until;

on_every_forge!(a_merge_brings_the_work_and_closes_the_issue_that_it_names);

fn a_merge_brings_the_work_and_closes_the_issue_that_it_names(kind: Kind) {
    let forge = TestForge::start(kind);
    let [named, other] = ["One", "Two"].map(|title| forge.open_issue(STRANGER, title, ""));
    forge.label(MAINTAINER, named, "agent");
    forge.unlabel(MAINTAINER, named, "agent");
    forge.comment(STRANGER, Subject::Issue(named), "Please");
    forge.block(other, named);

    forge.clone.push("mend", "fix", "mended");
    let pull = forge.open_pull(STRANGER, "mend", &format!("Closes #{named}"));
    forge.merge(pull);

    until("the issue to close", || !forge.is_open(named));
    assert!(forge.is_open(other));
    assert_eq!(forge.clone.read("main", "fix"), "mended");
    assert_eq!(forge.pulls()[0].state, PullState::Merged);
    let comments = forge.comments(Subject::Issue(named));
    assert_eq!(comments.iter().map(|it| &it.text).collect::<Vec<_>>(), ["Please"]);
}

//! The agent's questions, with a token that belongs to one of the senders.

use agentd_core::forge::{Kind, Subject};
use agentd_testkit::forges::{BOT, STRANGER};

use super::scene::Scene;

on_every_forge!(a_question_becomes_a_comment_and_a_senders_reply_answers_it);

fn a_question_becomes_a_comment_and_a_senders_reply_answers_it(kind: Kind) {
    let mut scene = Scene::start(kind, r#"forge.senders = ["maintainer", "bot"]"#);
    let issue = scene.labelled_issue("$ agentd park --ask 'Which colour?'");
    scene.until_said(Subject::Issue(issue), "Which colour?");

    scene.forge.comment(STRANGER, Subject::Issue(issue), "Red");
    scene.look_twice();
    assert_eq!(scene.task(issue)["waits_for"]["kind"], "answer");

    scene.forge.comment(BOT, Subject::Issue(issue), "Green");
    let (turn, pull) = scene.in_review(issue, 2);
    assert_eq!(turn.cause, "answer");
    assert!(turn.told.contains("Green") && !turn.told.contains("Red"), "{turn:?}");

    // This one is asked by a session that goes on running.
    let on_pull = Subject::Pull(pull.number);
    scene.forge.comment(BOT, on_pull, "$ agentd ask 'Which size?' > size");
    scene.until_said(on_pull, "Which size?");
    scene.forge.comment(BOT, on_pull, "Large");
    scene.in_review(issue, 3);
    assert_eq!(scene.forge.clone.read(&pull.branch, "size"), "Large");

    scene.until("the report", |scene| scene.said(on_pull).len() == 2);
    scene.look_twice();
    assert_eq!(scene.task(issue)["waits_for"]["kind"], "review");
    assert_eq!(scene.turns(issue).len(), 3);
    assert_eq!(scene.said(Subject::Issue(issue)).len(), 2);
}

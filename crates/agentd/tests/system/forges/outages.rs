//! A forge that is down, limits the rate or talks nonsense delays a task, and loses nothing.

use std::collections::HashSet;

use agentd_core::forge::{Kind, Subject};
use agentd_testkit::forges::{Fault, MAINTAINER, TestForge};

use super::scene::{Scene, assert_has};

const FOR_READS: [Fault; 6] = [
    Fault::Down,
    Fault::Html,
    Fault::ServerError,
    Fault::Truncated,
    Fault::RateLimit { seconds: 1 },
    Fault::WrongJson,
];

on_every_forge!(each_kind_of_request_fails_once_and_nothing_is_lost_or_repeated);

fn each_kind_of_request_fails_once_and_nothing_is_lost_or_repeated(kind: Kind) {
    let mut scene = Scene::on(TestForge::start(kind));
    let mut seen = HashSet::new();
    scene.forge.front.spoil(move |asked| {
        let path = asked.target.split('?').next().unwrap().to_owned();
        let is_first = asked.is_for_api() && seen.insert((asked.method.clone(), path));
        let fault = if asked.is_write() { Fault::LostAnswer } else { FOR_READS[seen.len() % 6] };
        is_first.then_some(fault)
    });
    let issue = scene.labelled_issue("");
    scene.profile("dev", "").start();

    let (_, pull) = scene.in_review(issue, 1);
    let on_pull = Subject::Pull(pull.number);
    scene.forge.comment(MAINTAINER, on_pull, "Add a test");
    assert_has(&scene.in_review(issue, 2).0.told, &["Add a test"]);
    scene.until("the report", |scene| !scene.said(on_pull).is_empty());
    scene.look_twice();

    assert_eq!(scene.forge.pulls().len(), 1);
    assert_eq!(scene.said(on_pull).len(), 1);
    assert_eq!(scene.said(Subject::Issue(issue)).len(), 1);
    assert_eq!(scene.turns(issue).len(), 2);
}

#[test]
fn a_rate_limit_is_waited_out_while_another_forge_is_served() {
    let mut scene = Scene::on(TestForge::start(Kind::GitLab));
    let limited = TestForge::start(Kind::GitHub);
    limited.front.spoil_api(Fault::RateLimit { seconds: 3600 });
    scene.profile("dev", "");
    scene.profile("limited", &format!("repo = {:?}\nforge.kind = \"github\"", limited.repo_url()));
    scene.rig.start();

    scene.until("the refusal", |_| !limited.front.requests().is_empty());
    let issue = scene.labelled_issue("");
    scene.in_review(issue, 1);
    scene.look_twice();

    assert_eq!(limited.front.requests().len(), 1);
}

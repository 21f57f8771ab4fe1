//! The profile in docs/forges.md, with the built-in agent and a real Gitea.

use std::fs;
use std::sync::Mutex;

use agentd_core::forge::{CheckState, Kind, Subject};
use agentd_testkit::forges::{MAINTAINER, TestForge};
use agentd_testkit::{Image, Server, Turn, model, project};
use serde_json::json;

use super::scene::{Scene, assert_has};

#[test]
fn the_documented_profile_takes_an_issue_through_a_review_and_a_red_check_to_a_merge() {
    let work = |title: &str| {
        let end = json!({ "outcome": "success", "title": title, "evidence": "The tests pass." });
        [Turn::bash(&format!("echo {title} >> README")), Turn::call("end_session", end)]
    };
    let turns = Mutex::new(["Mend", "Rename", "Format"].into_iter().flat_map(work));
    let (sender, requests) = std::sync::mpsc::channel();
    let script = model(move |request| {
        sender.send(request.to_string()).unwrap();
        turns.lock().unwrap().next().unwrap()
    });
    let server = Server::start(script, None);

    let mut scene = Scene::on(TestForge::start(Kind::Gitea));
    scene.rig.profiles = documented_profile(&scene.forge, server.port);
    scene.rig.sh("echo sk-real-4Hq8Zt1Vb6Nc3Xd5 > key").exits(0);
    scene.rig.start();

    let issue = scene.labelled_issue("It stops at empty lines.");
    let pull = scene.eventually("the pull request", |scene| scene.forge.pulls().pop());
    let on_pull = Subject::Pull(pull.number);
    assert_eq!(pull.title, "Mend");
    assert_has(&pull.description, &["The tests pass.", "tokens in 2 calls"]);

    scene.forge.comment(MAINTAINER, on_pull, "Find a better name");
    scene.until_said(on_pull, "Rename");
    let head = scene.forge.clone.head(&pull.branch);
    scene.forge.set_check(&head, "format", CheckState::Failed, "A line is too long");
    scene.until_said(on_pull, "Format");

    let subjects = scene.forge.clone.git(&format!("log --format=%s origin/{}", pull.branch));
    assert_eq!(subjects, "Format\nRename\nMend\nfirst");
    scene.forge.merge(pull.number);
    scene.until_task_is(issue, "done");

    // It has been one conversation throughout.
    let last = requests.try_iter().last().unwrap();
    assert_has(&last, &["empty lines", "echo Mend", "Find a better name", "A line is too long"]);
}

fn documented_profile(forge: &TestForge, model_port: u16) -> String {
    let guide = fs::read_to_string(project().join("docs/forges.md")).unwrap();
    let profile = guide.split("```toml").nth(1).unwrap().split("```").next().unwrap().trim();
    assert!(profile.lines().count() <= 12);

    let ours = [
        ("localhost/builder", Image::Busybox.name()),
        ("https://api.example.com/v1", format!("http://localhost:{model_port}/v1")),
        ("~/.secrets/model", "key".into()),
        (r#""make", "test""#, r#""true""#.into()),
        ("https://github.com/example/site.git", forge.repo_url()),
        ("my-login", MAINTAINER.into()),
        ("forge = {", r#"forge = { kind = "gitea", poll = "1s","#.into()),
    ];
    ours.iter().fold(profile.to_owned(), |profile, (theirs, ours)| {
        assert_has(&profile, &[theirs]);
        profile.replace(theirs, ours)
    })
}

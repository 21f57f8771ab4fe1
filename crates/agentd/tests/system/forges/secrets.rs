//! The token stays out of the session, and the session's credentials stay off the forge.

use agentd_core::forge::{Kind, Subject};
use agentd_testkit::forges::MAINTAINER;

use super::scene::{Scene, assert_has};

const KEY: &str = "the-secret-value";

#[test]
fn no_secret_crosses_between_the_session_and_the_forge() {
    let keys = format!(r#"credentials = [{{ name = "KEY", command = ["echo", "{KEY}"] }}]"#);
    let mut scene = Scene::start(Kind::GitHub, &keys);
    // The brackets keep the pattern from finding itself.
    let token = scene.forge.token();
    let pattern = format!("[{}]{}", &token[..1], &token[1..]);
    let issue = scene.labelled_issue(&format!(
        "$ grep -rls '{pattern}' ~ /agentd/input /etc /tmp /proc/[0-9]*/environ > found || true\n\
         $ agentd ask \"Is it $KEY?\"\n\
         $ printf 'Use %s\\n\\nIt is %s.' $KEY $KEY > .runa/summary.md"
    ));
    scene.until_said(Subject::Issue(issue), "Is it ");
    scene.forge.comment(MAINTAINER, Subject::Issue(issue), "Yes");

    let (_, pull) = scene.in_review(issue, 1);
    assert_has(&pull.description, &["It is "]);
    assert_eq!(scene.forge.clone.read(&pull.branch, "found"), "");

    let head = scene.forge.clone.head(&pull.branch);
    scene.forge.comment(MAINTAINER, Subject::Pull(pull.number), "$ echo $KEY > settings");
    scene.until("the follow-up to be withheld", |scene| {
        scene.turns(issue).get(1).is_some_and(|turn| scene.publication(turn) == "withheld")
    });
    scene.until("the notice", |scene| scene.notices().contains("the credential KEY"));
    scene.look_twice();

    assert_eq!(scene.forge.clone.head(&pull.branch), head);
    assert!(!scene.forge.clone.git("log --all --patch").contains(KEY));
    for asked in scene.forge.front.requests() {
        assert!(!String::from_utf8_lossy(&asked.body).contains(KEY), "{asked:?}");
    }
    assert_eq!(scene.rig.files_with(&token), "");
}

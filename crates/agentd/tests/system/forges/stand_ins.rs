//! The scripted forges show people what the real one does.

use agentd_core::forge::{Kind, PullState, Subject};
use agentd_testkit::forges::{MAINTAINER, STRANGER, TestForge};
use agentd_testkit::{http, until};

use super::scene::assert_has;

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

#[test]
#[should_panic(expected = "GitHub is not like this")]
fn a_request_that_departs_from_githubs_description_fails_the_test() {
    let forge = TestForge::start(Kind::GitHub);
    let login = format!("Authorization: Bearer {}", forge.token());
    let call = |request: &str, body: &str| {
        let root = format!(" {}/api/v3/repos/{}/", forge.front.url, forge.path());
        http(&request.replacen(' ', &root, 1), &[&login], body)
    };

    call("GET issues?state=all", "").is(200);
    for (request, body, words) in [
        ("GET tickets", "", "no such route"),
        ("GET issues?status=all", "", "no parameter status"),
        ("GET issues?state=opened", "", "in state"),
        ("GET issues?since=yesterday", "", "in since"),
        ("POST pulls", r#"{"head": "a"}"#, "base"),
        ("POST pulls", r#"{"head": "a", "base": "b", "text": ""}"#, "no field text"),
    ] {
        assert_has(&call(request, body).is(501).body, &[words]);
    }
}

//! When the daemon looks at a forge, and what that costs.

use agentd_core::forge::{CheckState, Kind, Subject};
use agentd_testkit::forges::{Asked, STRANGER, TestForge};
use agentd_testkit::{free_port, http};

use super::scene::Scene;

on_every_forge!(an_idle_look_costs_at_most_three_requests);

fn an_idle_look_costs_at_most_three_requests(kind: Kind) {
    // A thousand issues on Gitea take too long here. The benchmark has them.
    let (forge, scripted, issues) = match kind {
        Kind::Gitea => (TestForge::start(kind), None, 5),
        _ => {
            let (forge, scripted) = TestForge::scripted(kind);
            (forge, Some(scripted), 1000)
        }
    };
    let mut scene = Scene::on(forge);
    let ours = [(); 3].map(|()| scene.labelled_issue(""));
    for _ in 0..issues {
        scene.forge.open_issue(STRANGER, "Something else", "");
    }
    let pass_an_hour = || scripted.iter().for_each(|forge| forge.move_clock(3600));
    pass_an_hour();

    scene.profile("dev", "").start();
    for issue in ours {
        let (_, pull) = scene.in_review(issue, 1);
        scene.until_said(Subject::Issue(issue), "waits for a review");
        let head = scene.forge.clone.head(&pull.branch);
        scene.forge.set_check(&head, "build", CheckState::Passed, "fine");
    }
    pass_an_hour();

    // A look or two still finds what agentd itself has just written. The last is not over.
    let before = scene.forge.front.looks().len();
    scene.until("four cheap looks in a row", |scene| {
        let looks = scene.forge.front.looks().split_off(before);
        assert!(looks.len() < 20, "{:#?}", &looks[15..]);
        looks.windows(5).any(|looks| looks[..4].iter().all(|requests| requests.len() <= 3))
    });
}

#[test]
fn a_webhook_brings_the_next_look_forward_and_starts_no_run() {
    let mut scene = Scene::on(TestForge::start(Kind::GitLab));
    let address = format!("127.0.0.1:{}", free_port());
    let keys = r#"forge.poll = "1h"
        webhook = { secret_source = "SECRET", senders = ["maintainer"] }"#;
    scene.rig.daemon_keys.insert("listen", address.as_str().into());
    scene.rig.env.insert("SECRET", "the-hooks-secret".into());
    scene.profile("dev", keys).start();
    scene.until("the first look", |scene| {
        scene.forge.front.requests().iter().any(Asked::begins_a_look)
    });

    let issue = scene.labelled_issue("");
    let headers = ["X-Gitlab-Token: the-hooks-secret", "X-Gitlab-Event: Issue Hook"];
    let event = r#"{ "user": { "username": "maintainer" } }"#;
    http(&format!("POST http://{address}/hooks/dev"), &headers, event).is(200);

    scene.in_review(issue, 1);
    assert_eq!(scene.tasks().len(), 1);
}

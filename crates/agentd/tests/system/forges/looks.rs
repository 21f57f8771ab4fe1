//! What it costs to watch a forge on which nothing happens.

use agentd_core::forge::{CheckState, Kind};
use agentd_testkit::forges::{STRANGER, TestForge};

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

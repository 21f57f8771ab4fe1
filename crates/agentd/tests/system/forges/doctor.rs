//! `agentd doctor` on a profile with a forge.

use agentd_core::forge::Kind;
use agentd_testkit::forges::{READER, TestForge};
use agentd_testkit::{Output, Rig};

use super::scene::Scene;

on_every_forge!(doctor_checks_the_tokens_rights_and_the_label);

fn doctor_checks_the_tokens_rights_and_the_label(kind: Kind) {
    let mut scene = Scene::on(TestForge::start(kind));
    scene.profile("dev", "");
    let findings = |rig: &Rig, token: &str| {
        rig.write_config();
        let output = Output::of(rig.command(&["doctor"]).env("REPO_TOKEN", token));
        assert!(!format!("{output:?}").contains(token), "{output:?}");
        output
    };

    findings(&scene.rig, &scene.forge.token()).exits(0).says(scene.forge.path());
    findings(&scene.rig, "an-unknown-token").exits(1).says("token");

    scene.rig.profiles = scene.rig.profiles.replace("\"agent\"", "\"absent\"");
    findings(&scene.rig, &scene.forge.token_of(READER)).exits(1).says("push").says("absent");
    assert!(!scene.forge.front.requests().iter().any(|asked| asked.is_write()));
}

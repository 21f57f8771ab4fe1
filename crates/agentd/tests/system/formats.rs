//! What a released agentd has stored opens in every later release.

use std::sync::{Arc, Mutex};

use agentd_testkit::{Image, Rig, Server, Turn, model, project, until};
use serde_json::json;

fn rig_with_fixture(name: &str) -> Rig {
    let rig = Rig::default();
    let fixture = project().join("crates/agentd/tests/fixtures").join(name);
    rig.sh(&format!("cp -r '{}'/* .; chmod -R u+w audit state", fixture.display())).exits(0);
    rig
}

/// The fixture has a record, a prune marker, `seals.log`, a ledger and a key, each in version 1.
#[test]
fn stored_formats_of_version_1_open() {
    let mut rig = rig_with_fixture("formats-1");
    rig.profile("demo", Image::Busybox, "").start();
    assert!(!rig.log().contains("ledger.rebuilt"));
    rig.cli(&["show", "last"]).exits(0).says("1 file changed");
    rig.cli(&["logs", "last"]).says("Mended README.md");
    assert_eq!(rig.session(&["run", "demo"]).json["sequence"], 3);
    rig.cli(&["audit", "verify"]).exits(0).says("Checked 2 records (1 pruned");
}

/// The executable of 0.1.0 wrote the fixture, and was stopped with all of this unfinished.
#[test]
fn what_release_0_1_0_left_unfinished_goes_on() {
    let [written, proposed, failed, queued] = ["3cb5c730", "59c8ae96", "3725313a", "60775a99"];
    let mut rig = rig_with_fixture("release-0.1.0");
    rig.sh("rm -rf origin; git clone -q origin.bundle origin").exits(0);
    rig.env.extend([
        ("GIT_CONFIG_COUNT", "1".into()),
        ("GIT_CONFIG_KEY_0", format!("url.{}.insteadOf", rig.dir.display())),
        ("GIT_CONFIG_VALUE_0", "/tmp/agentd-fixture".into()),
    ]);

    let requests = Arc::new(Mutex::new(String::new()));
    let seen = Arc::clone(&requests);
    let answer = move |request: &serde_json::Value| {
        *seen.lock().unwrap() += &request.to_string();
        Turn::say("They are still there.")
    };
    let server = Server::start(model(answer), None);
    let agent = format!(
        "network.mode = \"allowlist\"\n[profiles.agent]\nbase_url = \"http://localhost:{}/v1\"\nmodel = \"m\"",
        server.port
    );
    rig.profiles += "[[notify]]\ncommand = [\"sh\", \"-c\", \"test -e is-up && cat >> notices\"]\non = [\"work_failed\"]\n";
    rig.sh("touch is-up").exits(0);
    rig.profile("dev", Image::Busybox, "").profile("writer", Image::Busybox, &agent).start();

    assert_eq!(rig.wait(queued).ended("success").output(), "from the queue\n");
    rig.cli(&["ps"]).says("Paused: dev.");
    until("the notice", || rig.sh(&format!("grep {failed} notices")).code == 0);

    let approval = &rig.cli(&["approvals", "--json"]).json()[0];
    assert_eq!(approval["number"], json!(1));
    rig.cli(&["approve", "1"]).exits(0).says(proposed);
    let branch = approval["branch"].as_str().unwrap();
    assert_eq!(rig.sh(&format!("git -C origin show {branch}:change")).text(), "proposed");

    let resumed = rig.session(&["resume", written, "--request", "Check them"]).ended("success");
    assert!(resumed.read("agentd/changes.patch").ends_with("+remember\n"));
    for part in ["Write some notes", "echo remember > NOTES", "I added the notes.", "Check them"] {
        assert!(requests.lock().unwrap().contains(part), "the model did not hear {part:?}");
    }

    assert!(!rig.log().contains("ledger.rebuilt"));
    rig.cli(&["audit", "verify"]).exits(0).says("Checked 6 records");
}

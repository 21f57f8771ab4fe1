//! What a released agentd has stored opens in every later release.

use std::sync::{Arc, Mutex};

use agentd_core::text::short_digest;
use agentd_testkit::{Image, Rig, Server, Turn, model, project, until};
use serde_json::json;

fn rig_with_fixture(name: &str) -> Rig {
    let rig = Rig::default();
    let fixture = project().join("crates/agentd/tests/fixtures").join(name);
    rig.sh(&format!("cp -r '{}'/* .; chmod -R u+w audit state", fixture.display())).exits(0);
    rig
}

/// The fixture's records name `/tmp/agentd-fixture/origin`, which is in its `origin.bundle`.
fn rig_with_origin(name: &str) -> Rig {
    let mut rig = rig_with_fixture(name);
    rig.sh("rm -rf origin; git clone -q origin.bundle origin").exits(0);
    // git clone wants a path to exist before it looks for a stand-in, and git fetch does not.
    let digest = short_digest(b"/tmp/agentd-fixture/origin");
    for profile in ["dev", "writer"] {
        rig.sh(&format!("git init -q --bare state/cache/{profile}-{digest}/mirror")).exits(0);
    }
    rig.env.extend([
        ("GIT_CONFIG_COUNT", "1".into()),
        ("GIT_CONFIG_KEY_0", format!("url.{}.insteadOf", rig.dir.display())),
        ("GIT_CONFIG_VALUE_0", "/tmp/agentd-fixture".into()),
    ]);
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
    let mut rig = rig_with_origin("release-0.1.0");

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

/// The fixture has a task that is parked with a question, its follower with a message in its mailbox,
/// and a push that waits for its remote. Its ledger is in version 4.
#[test]
fn waiting_tasks_of_version_1_go_on_with_their_ledger_and_without() {
    for removal in ["true", "rm state/ledger.sqlite*"] {
        let mut rig = rig_with_origin("tasks-1");
        // git keeps no empty folder.
        rig.sh(&format!("for record in audit/dev/*; do mkdir -p $record/runa; done; {removal}"))
            .exits(0);
        rig.profile("dev", Image::Busybox, "").start();

        let tasks = rig.cli(&["tasks", "--all", "--json"]).json();
        let [pushed, asking, follower] = [0, 1, 2].map(|it| tasks[it]["task_id"].as_str().unwrap());
        rig.cli(&["say", asking, "blue"]).says("Which colour?");
        assert_eq!(rig.wait(follower).ended("success").output(), "draft\nblue\nmind the index\n");

        let branch = format!("git -C origin show agentd/dev/{pushed}:pushed");
        until("the push", || rig.sh(&branch).code == 0);
        rig.cli(&["audit", "verify"]).exits(0);
    }
}

#[test]
fn a_session_that_0_1_0_has_retried_stands_for_its_last_attempt() {
    let mut rig = rig_with_origin("release-0.1.0");
    // As if the queued run were the retry of the failed one.
    let failed = "3725313a";
    let record = rig.sh(&format!("basename audit/dev/{failed}*")).text();
    let request = "state/sessions/60775a99*/request.json";
    rig.sh(&format!(
        "sed -i 's/\"retry_of\":null/\"retry_of\":\"{record}\"/' {request}; rm state/ledger.sqlite*"
    ))
    .exits(0);

    // Without its profile, the retry stays in the queue.
    rig.profile("other", Image::Busybox, "").start();
    assert!(rig.session(&["stop", failed]).ended("cancelled").id.starts_with("60775a99"));
}

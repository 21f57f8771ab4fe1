//! Records prove themselves.

use std::fs;

use agentd_audit::{AuditRoot, Record};
use agentd_testkit::{Image, Output, Rig, Signal, podman, sh, until};
use serde_json::{Value, json};

#[test]
fn the_summary_says_what_ran_and_has_no_outcome_until_sealed() {
    let rig = Rig::with(Image::Busybox, "");

    let session = rig.paused("dev", "pause");
    let summary = || serde_json::from_str::<Value>(&session.read("agentd/session.json")).unwrap();
    assert!(summary().get("outcome").is_none());
    assert!(summary().get("end_timestamp").is_none());

    rig.release(&session);
    rig.wait(&session.id);

    let sealed = summary();
    let commit = rig.sh("git -C origin rev-parse HEAD").text();
    let digest = podman(&["inspect", "--format", "{{.Digest}}", &Image::Busybox.name()]).text();
    assert_eq!(sealed["schema_version"], 1);
    assert_eq!(sealed["session_id"], session.id);
    assert_eq!(sealed["profile"], "dev");
    assert_eq!(sealed["repo_url"], json!(rig.dir.join("origin")));
    assert_eq!(sealed["commit"], commit);
    assert_eq!(sealed["image_digest"], digest);
    assert_eq!(sealed["outcome"], "success");
    assert_eq!(sealed["exit_code"], 0);

    let [start, end] =
        ["start_timestamp", "end_timestamp"].map(|key| sealed[key].as_str().unwrap());
    assert!(start < end);
    assert_eq!(end.len(), "2025-01-15T10:00:00.000000Z".len());
    assert!(fs::write(session.record.join("runa/late"), "").is_err());
    rig.sh("chmod -R u+w audit/dev; rm -r audit/dev").exits(0);
}

#[test]
fn standard_tools_check_a_record_and_its_place_in_the_chain() {
    let rig = Rig::with(Image::Busybox, "");

    let first = rig.run("true");
    let second = rig.run("echo x > x; echo y > .runa/y");
    fs::write(rig.dir.join("signers"), format!("agentd {}", rig.cli(&["audit", "key"]).text()))
        .unwrap();

    let check = "
        ssh-keygen -Y verify -n agentd -I agentd -f ../../../signers \
            -s agentd/session.json.sig < agentd/session.json
        sha256sum -c agentd/SHA256SUMS";
    sh(&second.record, check).exits(0).says("runa/y: OK").says("agentd/changes.bundle: OK");
    assert_eq!(
        second.json["sha256sums_digest"],
        sh(&second.record, "sha256sum agentd/SHA256SUMS").text()[..64]
    );
    assert_eq!(
        second.json["previous_seal_digest"],
        sh(&first.record, "sha256sum agentd/session.json").text()[..64]
    );
}

#[test]
fn verify_names_every_kind_of_tampering() {
    let mut rig = Rig::with(Image::Busybox, "");

    let [oldest, middle, newest] =
        [(); 3].map(|()| rig.run("echo out; echo a > .runa/a; ln -s a .runa/link").id);
    rig.end(Signal::SIGTERM);
    let setup = "
        chmod -R u+w audit
        foreign=audit/other/11111111-2222-4333-8444-555555555555/agentd
        mkdir -p $foreign
        echo '{\"schema_version\":1,\"outcome\":\"success\"}' > $foreign/session.json
        cp -a audit pristine
        cp state/seals.log .";
    rig.sh(setup).exits(0);

    rig.cli(&["audit", "verify"]).exits(0).says("Checked 3 records");

    for (tampering, id, problem) in [
        ("echo b > runa/a", &middle, "runa/a was edited"),
        ("touch runa/new", &middle, "runa/new was added"),
        ("mkfifo runa/new", &middle, "runa/new was added"),
        ("rm agentd/output.log", &middle, "agentd/output.log was removed"),
        ("ln -sf b runa/link", &middle, "runa/link was edited"),
        ("rm runa/link", &middle, "runa/link was removed"),
        ("mv runa/a ../a; ln -s ../../a runa/a", &middle, "runa/a was removed"),
        (
            "sed -i s/success/blocked/ agentd/session.json",
            &middle,
            "agentd/session.json was edited",
        ),
        (
            "sed -i '/outcome/d;/end_timestamp/d' agentd/session.json; rm agentd/*.sig",
            &newest,
            "agentd/session.json was edited",
        ),
        (
            "rm runa/a; sed -i '/runa.a/d' agentd/SHA256SUMS",
            &middle,
            "agentd/SHA256SUMS was edited",
        ),
        (
            "rm agentd/session.json.sig",
            &middle,
            "the signature, agentd/session.json.sig, was removed",
        ),
        (
            "echo > agentd/session.json.sig",
            &middle,
            "agentd/session.json.sig is not this key's signature",
        ),
        ("rm -r $PWD", &oldest, "the record was removed"),
        ("sed -i 's/^1 /1 0/' ../../../state/seals.log", &middle, "the seal does not follow"),
        ("rm -r $PWD", &newest, "the record was removed"),
    ] {
        rig.sh("rm -r audit; cp -a pristine audit; cp seals.log state").exits(0);
        let summary = Record::at(rig.dir.join("audit/dev").join(id)).summary().unwrap();
        rig.sh(&format!("cd audit/dev/{id}; {tampering}")).exits(0);
        for words in [&["audit", "verify"][..], &["audit", "verify", id]] {
            rig.cli(words).exits(1).says(&format!("{id}: {problem}"));
        }

        // What guards `diff`, `resume` and a push reads only a part of the chain.
        let root = AuditRoot::at(rig.dir.join("audit"));
        let faults = agentd_audit::faults_of(&rig.dir.join("state"), root, &summary).unwrap();
        assert!(faults.iter().any(|fault| fault.problem.starts_with(problem)), "{faults:?}");
    }

    // Neither a rebuilt ledger nor a later seal covers up the removal of the newest.
    rig.sh("rm state/ledger.sqlite*").exits(0);
    rig.start().run("true");
    rig.cli(&["audit", "verify"]).exits(1).says(&format!("{newest}: the record was removed"));
    rig.sh("diff -r pristine/other audit/other").exits(0);
}

#[test]
fn pruning_asks_first_and_leaves_a_chain_that_verifies() {
    let mut rig = Rig::with(Image::Busybox, "");

    let old = rig.run("true");
    let running = rig.paused("dev", "pause");
    rig.cli(&["audit", "prune", "--older-than", "1h", "--yes"]).exits(0).says("Pruned 0 records");
    rig.cli(&["audit", "prune", "--older-than", "0s"]).exits(1).says("Delete 1 record");
    assert!(old.record.exists());

    rig.sh("echo y > answer").exits(0);
    Output::of(
        rig.command(&["audit", "prune", "--older-than", "0s"])
            .stdin(fs::File::open(rig.dir.join("answer")).unwrap()),
    )
    .exits(0);
    rig.release(&running);
    rig.wait(&running.id);

    assert!(!old.record.exists());
    assert_eq!(rig.sessions().len(), 1);
    rig.cli(&["audit", "verify"]).exits(0).says("Checked 1 record (1 pruned");

    rig.sh(&format!("cp -r {} {}", running.record.display(), old.record.display())).exits(0);
    rig.cli(&["audit", "verify"]).exits(1).says(&old.id);
    agentd_host::tree::remove(&old.record).unwrap();

    rig.end(Signal::SIGTERM);
    rig.sh("rm state/seals.log state/ledger.sqlite*").exits(0);
    rig.cli(&["audit", "verify"]).exits(1).says("seals.log is missing");

    rig.daemon_keys.insert("keep_records", json!("1s"));
    rig.start();
    until("keep_records", || rig.sessions().is_empty());
    rig.cli(&["audit", "verify"]).exits(0).says("2 pruned");

    rig.sh("sed -i s/keep_records/someone/ audit/.pruned/*.json").exits(0);
    rig.cli(&["audit", "verify"]).exits(1).says("not signed").says(&running.id);
}

#[test]
fn a_reader_that_has_left_turns_no_failure_into_a_success() {
    let rig = Rig::with(Image::Busybox, "");

    let code = |words: &[&str]| {
        let (_, unread) = std::io::pipe().unwrap();
        Output::of(rig.command(words).stdout(unread)).code
    };
    assert_eq!(code(&["run", "dev", "--request", "echo words; exit 5"]), 5);
    assert_eq!(code(&["wait", "last", "--json"]), 5);
    assert_eq!(code(&["ps", "--all"]), 0);
    assert_eq!(code(&["logs", "last"]), 0);

    rig.sh("chmod -R u+w audit; rm audit/dev/*/agentd/output.log").exits(0);
    assert_eq!(code(&["audit", "verify"]), 1);
    assert_eq!(code(&["audit", "verify", "--json"]), 1);
}

#[test]
fn pruning_keeps_the_work_that_a_queued_resume_needs() {
    let mut rig = Rig::default();
    rig.sh("echo a-secret-value > key").exits(0);

    let more = "max_sessions = 1\ncredentials = [{ name = \"KEY\", file = \"key\" }]";
    rig.profile("dev", Image::Busybox, more).start().run("echo work > file");
    rig.sh("mv key away").exits(0);
    let failed = rig.session(&["resume", "last"]).ended("infrastructure_failure");
    rig.sh("mv away key").exits(0);
    let running = rig.paused("dev", "pause");
    let queued = rig.cli(&["resume", &failed.id, "--request", "cat file", "--detach"]).text();

    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).says("Pruned 0 records");

    rig.release(&running);
    assert_eq!(rig.wait(&queued).ended("success").output(), "work\n");
}

#[test]
fn a_rebuild_never_signs_a_record_that_someone_planted() {
    let mut rig = Rig::with(Image::Busybox, "");

    let real = rig.run("true").id;
    let planted = "11111111-2222-4333-8444-555555555555";
    rig.end(Signal::SIGTERM);
    let plant = format!(
        "rm state/ledger.sqlite*
        cd audit/dev
        mkdir -p {planted}/agentd {planted}/runa
        sed 's/{real}/{planted}/; /sequence/d' {real}/agentd/session.json \
            > {planted}/agentd/session.json"
    );
    rig.sh(&plant).exits(0);

    assert_eq!(rig.start().sessions().len(), 1);
    rig.cli(&["audit", "verify"]).exits(1).says(planted);
}

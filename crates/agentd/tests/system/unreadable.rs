//! What cannot be parsed is reported and kept, and everything else goes on working.

use agentd_testkit::{Image, Rig, Signal, until};
use rusqlite::Connection;

/// It takes notices only once the file `is-up` exists.
const RECEIVER: &str = r#"
[[notify]]
command = ["sh", "-c", "test -e is-up && cat >> notices"]
on = ["work_failed"]
"#;

fn ledger(rig: &Rig) -> Connection {
    Connection::open(rig.dir.join("state/ledger.sqlite")).unwrap()
}

fn set_in_row(rig: &Rig, id: &str, path: &str, value: &str) {
    let sql = "UPDATE sessions SET entry = json_set(entry, ?, ?) WHERE id = ?";
    assert_eq!(ledger(rig).execute(sql, [path, value, id]).unwrap(), 1);
}

fn stop_and_lose_ledger(rig: &mut Rig) {
    rig.end(Signal::SIGQUIT);
    rig.sh("rm state/ledger.sqlite*").exits(0);
}

fn listed(rig: &Rig) -> Vec<String> {
    let sessions = rig.sessions();
    sessions.iter().map(|session| session["session_id"].as_str().unwrap().into()).collect()
}

fn reports_of(rig: &Rig, name: &str) -> usize {
    let is_report = |line: &&str| line.contains("ledger.unreadable") && line.contains(name);
    rig.log().lines().filter(is_report).count()
}

fn assert_reported(rig: &Rig, id: &str, cause: &str) {
    let shown = rig.cli(&["show", id]).says(&format!("session {id} cannot be read")).says(cause);
    assert_ne!(shown.code, 0);
    assert_ne!(reports_of(rig, id), 0, "{}", rig.log());
}

#[test]
fn a_bad_row_costs_neither_the_outbox_nor_a_waiting_push_and_is_not_pruned() {
    let mut rig = Rig::default();
    rig.profiles += RECEIVER;
    rig.profile("dev", Image::Busybox, "publish = \"approve\"").start();
    let waiting = rig.run("echo work > file");
    let failed = rig.session(&["run", "dev", "--request", "exit 5"]);
    let spoiled = rig.run("true");

    set_in_row(&rig, &spoiled.id, "$.summary.outcome", "postponed");
    assert_eq!(listed(&rig), [waiting.id.as_str(), &failed.id]);
    assert_reported(&rig, &spoiled.id, "postponed");
    assert_eq!(reports_of(&rig, &spoiled.id), 1);

    rig.end(Signal::SIGQUIT);
    rig.sh("touch is-up").exits(0);
    rig.start();
    until("the notice", || rig.sh(&format!("grep {} notices", failed.id)).code == 0);
    rig.cli(&["approve", "1"]).exits(0);
    assert!(!rig.log().contains("ledger.rebuilt"));

    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).says("Pruned 2 records");
    assert_eq!(listed(&rig), [""; 0]);
    set_in_row(&rig, &spoiled.id, "$.summary.outcome", "success");
    rig.wait(&spoiled.id).ended("success");
}

#[test]
fn a_bad_notice_is_kept_and_holds_up_no_other() {
    let mut rig = Rig::default();
    rig.profiles += RECEIVER;
    rig.profile("dev", Image::Busybox, "").profile("other", Image::Busybox, "").start();
    rig.session(&["run", "dev", "--request", "exit 5"]);
    rig.end(Signal::SIGQUIT);
    assert_eq!(ledger(&rig).execute("UPDATE outbox SET notice = '{', attempts = 0", []), Ok(1));

    rig.sh("touch is-up").exits(0);
    let later = rig.start().session(&["run", "other", "--request", "exit 5"]);
    until("the later notice", || rig.sh(&format!("grep {} notices", later.id)).code == 0);

    assert_eq!(reports_of(&rig, "outbox"), 1);
    let count = "SELECT count(*) FROM outbox WHERE notice = '{'";
    assert_eq!(ledger(&rig).query_row(count, [], |row| row.get(0)), Ok(1));
}

#[test]
fn a_bad_record_or_an_edited_one_is_reported_by_a_rebuild_until_it_is_restored() {
    let mut rig = Rig::with(Image::Busybox, "");
    let [sound, unparsable, edited] = [(); 3].map(|()| rig.run("true").id);
    rig.sh(&format!(
        "chmod -R u+w audit; cp -a audit pristine
        sed -i s/success/postponed/ audit/dev/{unparsable}/agentd/session.json
        sed -i s/success/blocked/ audit/dev/{edited}/agentd/session.json"
    ))
    .exits(0);

    // Without the list of seals, the signatures still tell.
    for (more_loss, cause_of_unparsable) in
        [("true", "edited"), ("rm state/seals.log", "postponed")]
    {
        stop_and_lose_ledger(&mut rig);
        rig.sh(more_loss).exits(0);
        rig.start();
        assert_eq!(listed(&rig), [sound.as_str()]);
        assert_reported(&rig, &unparsable, cause_of_unparsable);
        assert_reported(&rig, &edited, "was edited after its seal");
        rig.cli(&["audit", "verify"])
            .exits(1)
            .says(&format!("{unparsable}: agentd/session.json cannot be read"))
            .says(&edited);
    }

    rig.end(Signal::SIGQUIT);
    rig.sh("rm -r audit; mv pristine audit").exits(0);
    assert_eq!(listed(rig.start()), [sound, unparsable, edited]);
}

#[test]
fn a_running_session_with_a_bad_row_keeps_its_container_and_goes_on_once_that_is_mended() {
    let mut rig = Rig::with(Image::Busybox, "");
    let session = rig.paused("dev", "echo work > file; pause");
    rig.end(Signal::SIGQUIT);
    set_in_row(&rig, &session.id, "$.phase", "postponed");

    rig.start().run("true").ended("success");
    assert_reported(&rig, &session.id, "postponed");
    rig.end(Signal::SIGTERM);
    assert_eq!(rig.containers().len(), 1);

    set_in_row(&rig, &session.id, "$.phase", "running");
    rig.start().release(&session);
    rig.wait(&session.id).ended("success");
    rig.cli(&["diff", &session.id]).says("+work");
}

#[test]
fn a_rebuild_keeps_unfinished_sessions_whose_record_or_request_is_bad() {
    let mut rig = Rig::with(Image::Busybox, "max_sessions = 1");
    let running = rig.paused("dev", "echo once; pause");
    let queued = rig.detach("dev", "echo from the queue");
    stop_and_lose_ledger(&mut rig);
    let files = format!(
        "{}/agentd/session.json state/sessions/{queued}/request.json",
        running.record.display()
    );
    rig.sh(&format!("for file in {files}; do cp $file $file.draft; echo '{{' > $file; done"))
        .exits(0);

    rig.start().run("true").ended("success");
    assert_reported(&rig, &running.id, "session.json cannot be read");
    assert_reported(&rig, &queued, "request.json cannot be read");
    rig.cli(&["audit", "verify"])
        .exits(1)
        .says(&format!("{}: agentd/session.json cannot be read", running.id));

    rig.end(Signal::SIGTERM);
    rig.sh(&format!("for file in {files}; do mv $file.draft $file; done")).exits(0);
    rig.start().release(&running);
    assert_eq!(rig.wait(&running.id).ended("success").output(), "once\n");
    assert_eq!(rig.wait(&queued).ended("success").output(), "from the queue\n");
    rig.cli(&["audit", "verify"]).exits(0);
}

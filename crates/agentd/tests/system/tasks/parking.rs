//! A task that only waits is a row, and goes on from its work.

use agentd_testkit::{Image, Rig, eventually, podman, until};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{notices, parked, restart_without_ledger, rig_with_notices, task};

const ASKS_THEN_WRITES: &str = r#"
    if [ -z "$AGENTD_WAKE" ]; then echo draft > work; echo mine > .runa/notes; agentd park --ask "Which colour?"
    else echo "$AGENTD_WAKE_CAUSE $(cat work .runa/notes "$AGENTD_WAKE" | xargs)" > work; fi"#;

#[test]
fn a_question_outlasts_its_container_the_ledger_and_pruning_and_is_answered_once() {
    let mut rig = rig_with_notices("verify = [\"grep\", \"answer\", \"work\"]");
    let id = rig.detach("dev", ASKS_THEN_WRITES);
    let waiting = parked(&rig, &id, "answer");
    assert_eq!(waiting["waits_for"]["text"], "Which colour?");
    assert_eq!(waiting["sessions"], json!([id]));
    assert_eq!(rig.containers(), [""; 0]);
    assert_eq!(rig.cli(&["ps", "--json"]).json(), json!([]));
    rig.session(&["show", "last"]).ended("parked");
    rig.cli(&["retry", &id]).exits(2).says(&format!("(agentd say {id:.8} TEXT): Which colour?"));
    assert_eq!(rig.cli(&["logs", &id]).exits(0).stderr, "");
    until("the notice", || !notices(&rig).is_empty());

    restart_without_ledger(&mut rig);
    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    rig.cli(&["report", "--since", "0s"]).says("Which colour?");

    let say = format!(
        "curl -s --unix-socket agentd.sock http://agentd/v1/tasks/{id}/say \
         -d '{{\"text\": \"blue\", \"message_id\": \"00000000-0000-4000-8000-000000000001\"}}'"
    );
    let woke = rig.sh(&say).json()["woke"].clone();
    rig.end(Signal::SIGKILL);
    rig.start();
    let done = rig.wait(&id).ended("success");
    assert!(done.read("agentd/changes.patch").ends_with("+answer draft mine blue\n"));
    assert_eq!(done.json["task_id"], id);
    let hint = format!("later session: agentd logs {:.8}", done.id);
    assert!(rig.cli(&["logs", &id]).exits(0).stderr.contains(&hint));
    assert_eq!(rig.cli(&["logs", &done.id]).exits(0).stderr, "");

    assert_eq!(rig.sh(&say).json()["woke"], woke);
    assert_eq!(task(&rig, &id)["sessions"], json!([id, woke]));
    assert_eq!(notices(&rig).len(), 1, "{:?}", notices(&rig));
    rig.cli(&["audit", "verify"]).exits(0);
}

#[test]
fn a_time_wakes_a_task_on_what_is_left_of_its_timeout_and_a_person_on_all_of_it() {
    let rig = Rig::with(Image::Busybox, "timeout = \"100s\"");
    let script = r#"[ -n "$AGENTD_WAKE" ] || agentd park --until 1s; echo "$AGENTD_WAKE_CAUSE""#;
    let woken = rig.run(script);
    assert_eq!(woken.output(), "time\n");
    assert!(woken.json["timeout_seconds"].as_f64().unwrap() < 100.0);

    rig.cli(&["say", &woken.id, "once more"]).exits(0);
    let again = rig.wait(&woken.id).ended("success");
    assert_eq!(
        (again.output().as_str(), &again.json["timeout_seconds"]),
        ("message\n", &json!(100.0))
    );
}

#[test]
fn a_message_that_comes_while_a_session_parks_wakes_it_and_an_older_one_stays_in_the_inbox() {
    let rig = Rig::with(Image::Busybox, "");
    let script = r#"
        if [ -n "$AGENTD_WAKE" ]; then echo "$(cat "$AGENTD_WAKE"), $(agentd inbox)"; exit; fi
        pause; agentd park --ask "Go on?"; touch .runa/asked
        until [ -e .runa/answered ]; do sleep 0.02; done"#;
    let first = rig.paused("dev", script);
    rig.cli(&["say", &first.id, "early"]).exits(0);
    rig.release(&first);
    until("the question", || first.record.join("runa/asked").exists());
    rig.cli(&["say", &first.id, "late"]).exits(0);
    std::fs::write(first.record.join("runa/answered"), "").unwrap();

    assert_eq!(rig.wait(&first.id).ended("success").output(), "late, early\n");
}

#[test]
fn blocked_ends_run_and_stays_a_question_until_the_task_is_stopped() {
    let mut rig = rig_with_notices("");
    let blocked =
        rig.session(&["run", "dev", "--request", "echo I need the URL; exit 3"]).ended("blocked");
    assert_eq!(task(&rig, &blocked.id)["waits_for"]["kind"], "answer");
    until("the notice", || {
        notices(&rig).iter().any(|it| it.starts_with("question") && it.contains("the URL"))
    });

    rig.cli(&["stop", &blocked.id]).exits(0);
    restart_without_ledger(&mut rig);
    assert_eq!(task(&rig, &blocked.id)["state"], "cancelled");
    assert!(!rig.cli(&["report"]).text().contains("the URL"));
}

#[test]
fn a_resume_takes_the_place_of_a_wait_and_a_second_one_forks() {
    let rig = Rig::with(Image::Busybox, "");
    let id = rig.detach("dev", "echo draft > work; agentd park");
    parked(&rig, &id, "answer");

    let resumed = rig.session(&["resume", &id, "--request", "cat work"]).ended("success");
    let fork = rig.session(&["resume", &id, "--request", "cat work"]).ended("success");
    assert_eq!(task(&rig, &id)["sessions"], json!([id, resumed.id]));
    assert_eq!(task(&rig, &id)["state"], "done");
    assert_eq!((fork.output().as_str(), &fork.json["task_id"]), ("draft\n", &json!(fork.id)));
}

#[test]
fn verify_talks_back_and_a_retry_starts_from_the_last_attempt() {
    let rig = rig_with_notices(
        r#"verify = ["sh", "-c", "echo only $(wc -l < work) lines; test $(wc -l < work) = 4"]
        verify_attempts = 2
        retries = 1"#,
    );
    let script = r#"
        echo "${AGENTD_WAKE_CAUSE:-first} $(tail -n 1 "${AGENTD_WAKE:-/dev/null}" | grep only)" >> work
        [ -n "$AGENTD_WAKE" ] || exit 6"#;
    let failed = rig.session(&["run", "dev", "--request", script]).ended("work_failed");
    until("the notice", || !notices(&rig).is_empty());

    rig.cli(&["retry", &failed.id]).exits(0);
    let patch = rig.wait(&failed.id).ended("success").read("agentd/changes.patch");
    assert!(
        patch.ends_with("+first \n+retry \n+verify only 2 lines\n+verify only 3 lines\n"),
        "{patch}"
    );
    assert_eq!(notices(&rig).len(), 1, "{:?}", notices(&rig));
}

#[test]
fn precheck_cannot_end_a_task_that_is_under_way_and_a_retry_gets_the_unread_messages() {
    let rig = Rig::with(Image::Busybox, r#"precheck = ["sh", "-c", "test ! -e work || exit 4"]"#);
    let script = r#"
        case $AGENTD_WAKE_CAUSE in
        retry) agentd inbox;;
        time) pause; exit 5;;
        *) echo draft > work; touch .runa/paused; agentd park --until 0s;;
        esac"#;
    let id = rig.paused("dev", script).id;
    let woken = eventually("the wake", || {
        let last = rig.session(&["show", "last"]);
        (last.id != id && last.json["state"] == "running").then_some(last)
    });
    rig.cli(&["say", &id, "unread"]).says("inbox");
    rig.release(&woken);
    rig.wait(&id).ended("work_failed");

    rig.cli(&["retry", &id]).exits(0);
    assert_eq!(rig.wait(&id).ended("success").output(), "unread\n");
}

#[test]
fn a_question_outlasts_the_loss_of_the_container_that_waited_with_it() {
    let rig = Rig::with(Image::Busybox, "");
    let id = rig.detach("dev", r#"[ -n "$AGENTD_WAKE" ] || { echo draft > work; agentd ask Which; }; cat work "$AGENTD_WAKE""#);
    until("the question", || task(&rig, &id)["waits_for"]["text"] == "Which");
    podman(&["rm", "-f", "-t", "0", &format!("agentd-{id}")]);

    assert_eq!(parked(&rig, &id, "answer")["waits_for"]["text"], "Which");
    rig.session(&["show", &id]).ended("interrupted");
    rig.cli(&["say", &id, "That"]).exits(0);
    assert_eq!(rig.wait(&id).ended("success").output().trim_end(), "draft\nThat");
}

//! `precheck`, the command and `verify`: what each leaves for the task, and the pauses between them.

use agentd_testkit::{Image, Rig, Session, Signal, podman, until};
use serde_json::json;

/// Waits for exactly this session, and not for those that carry it on.
fn sealed(rig: &Rig, id: &str) -> Session {
    rig.session(&["wait", "--session", id])
}

#[test]
fn only_the_command_parks_and_the_next_session_hears_why_it_woke() {
    let steps = r#"
        precheck = ["agentd", "park", "--ask", "From the precheck?"]
        verify = ["echo", "verified"]"#;
    let rig = Rig::with(Image::Busybox, steps);
    assert!(
        rig.run("echo ${AGENTD_WAKE-no} ${AGENTD_WAKE_CAUSE-no}")
            .output()
            .ends_with("no no\nverified\n")
    );
    let failed = rig.session(&["run", "dev", "--request", "agentd park --ask Why; exit 5"]);
    assert!(failed.json["reason"].as_str().unwrap().ends_with("and did not ask: Why"));
    assert!(failed.ended("work_failed").json["awaits"].is_null());

    let script = r#"
        [ "$AGENTD_WAKE" ] || exec agentd park --ask 'Which colour?'
        printf '%s <' $AGENTD_WAKE_CAUSE; cat $AGENTD_WAKE; echo '>'"#;
    let id = rig.detach("dev", script);
    let parked = sealed(&rig, &id).ended("parked").because("waits for an answer: Which colour?");
    assert_eq!(parked.json["awaits"], json!({ "kind": "answer", "question": "Which colour?" }));
    assert!(!parked.output().contains("verified"));

    rig.cli(&["say", &id, "Grün,\n$dark"]).exits(0);
    let woken = rig.wait(&id).ended("success");
    assert!(woken.output().ends_with("answer <Grün,\n$dark>\nverified\n"), "{}", woken.output());
}

#[test]
fn a_summary_outlasts_a_parking_and_counts_only_as_a_plain_file() {
    let rig = Rig::with(Image::Busybox, "");
    let script = r#"
        [ -z "$AGENTD_WAKE" ] || exit 0
        echo Early > .runa/summary.md; agentd park --ask Ready"#;
    let id = rig.detach("dev", script);
    sealed(&rig, &id).ended("parked");
    rig.cli(&["say", &id, "Yes"]).exits(0);
    assert_eq!(rig.wait(&id).json["proposal"], json!({ "title": "Early", "summary": "" }));

    for script in ["echo Hi > hi; ln -s hi summary.md", "mkfifo summary.md"] {
        assert!(rig.run(&format!("cd .runa; {script}")).json["proposal"].is_null());
    }
}

#[test]
fn a_blocked_command_asks_and_a_blocked_precheck_does_not() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "")
        .profile("gated", Image::Busybox, r#"precheck = ["sh", "-c", "echo Which?; exit 3"]"#)
        .start();

    let asking = sealed(&rig, &rig.detach("dev", "seq 50; printf 'Which key?'; exit 3"));
    let question = asking.json["awaits"]["question"].as_str().unwrap();
    assert!(question.starts_with("the command exited with code 3: 42\n43\n"), "{question}");
    assert!(question.ends_with("50\nWhich key?"), "{question}");

    let gated = sealed(&rig, &rig.detach("gated", "true")).ended("blocked");
    assert!(gated.json["awaits"].is_null());
}

#[test]
fn the_end_of_a_failed_verify_is_kept_whatever_else_is_printed() {
    let mut rig = Rig::default();
    let verify = r#"
        verify = ["sh", "-c", """
            seq 20000
            printf 'bad \\377 %s\\n' $KEY
            touch /tmp/verifying
            until [ -e /tmp/served ]; do sleep 0.02; done
            exit 1"""]
        limits = { output = "2KiB" }
        credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#;
    rig.profile("dev", Image::Busybox, verify)
        .profile("slow", Image::Busybox, "verify = [\"sleep\", \"600\"]\ntimeout = \"1s\"")
        .start();
    let slow = rig.detach("slow", "true");

    let server =
        "(until [ -e /tmp/verifying ]; do sleep 0.02; done; echo served; touch /tmp/served) &";
    let failed = sealed(&rig, &rig.detach("dev", server)).ended("work_failed");

    let printed = failed.json["verify_output"].as_str().unwrap();
    assert!(printed.starts_with('…'));
    assert!(printed.ends_with("\n20000\nbad \u{fffd} [masked:KEY]\n"), "{printed}");
    assert!((16_000..=16_384).contains(&printed.len()));
    assert!(failed.output().contains("served\n"));
    assert_eq!(rig.files_with("the-secret-value"), "./agentd.toml\n");

    let slow = sealed(&rig, &slow).ended("timed_out");
    assert!(slow.json["verify_output"].is_null());
    assert_eq!(slow.json["seconds_used"], 1.0);
}

#[test]
fn verify_waits_for_the_daemon_and_the_wait_costs_no_time() {
    let mut rig =
        Rig::with(Image::Busybox, "verify = [\"touch\", \".runa/verified\"]\ntimeout = \"6s\"");
    let script = "
        pause
        (while kill -0 $$; do sleep 0.02; done; touch .runa/exited; sleep 6; touch .runa/late) &";
    let [waiting, ended] = [(); 2].map(|()| rig.paused("dev", script));
    let has = |session: &Session, name: &str| session.record.join("runa").join(name).exists();

    rig.end(Signal::SIGKILL);
    rig.release(&waiting);
    rig.release(&ended);
    until("the command to exit", || has(&ended, "exited"));
    podman(&["kill", "--signal", "TERM", &format!("agentd-{}", ended.id)]).exits(0);
    until("the timeout to pass", || has(&waiting, "late"));
    assert!(!has(&waiting, "verified"));

    rig.start();
    let waiting = rig.wait(&waiting.id).ended("success");
    assert!(has(&waiting, "verified"));
    assert!(waiting.json["seconds_used"].as_f64().is_some_and(|used| used > 0.0 && used < 6.0));
    assert!(!has(&rig.wait(&ended.id).ended("interrupted"), "verified"));
}

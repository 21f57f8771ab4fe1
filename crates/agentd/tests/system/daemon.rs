//! The daemon as a process, and its socket.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use agentd_testkit::{Image, Process, Rig, Signal, podman, until};
use serde_json::{Value, json};

fn exchange(rig: &Rig, request: &str) -> String {
    let mut socket = UnixStream::connect(rig.socket()).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    let _ = socket.read_to_string(&mut answer);
    answer
}

fn post(rig: &Rig, body: &str) -> String {
    let head = format!("POST /v1/sessions HTTP/1.0\r\nContent-Length: {}", body.len());
    exchange(rig, &format!("{head}\r\n\r\n{body}"))
}

#[test]
fn a_second_daemon_is_refused_and_a_killed_one_restarts() {
    let mut rig = Rig::with(Image::Busybox, "");

    rig.cli(&["daemon"]).exits(1).says("already running");

    rig.sh("sed s/agentd.sock/other.sock/ agentd.toml > other.toml").exits(0);
    rig.cli(&["daemon", "--config", "other.toml"])
        .exits(1)
        .says("already running with the audit_root");
    assert_eq!(rig.sh("cat agentd.pid").text(), rig.daemon.as_ref().unwrap().0.id().to_string());

    rig.end(Signal::SIGKILL);
    fs::write(rig.dir.join("agentd.pid"), std::process::id().to_string()).unwrap();
    rig.start().run("true");
}

#[test]
fn two_daemons_share_a_folder_and_sweep_only_their_own() {
    let mut first = Rig::with(Image::Busybox, "");
    let session = first.paused("dev", "pause");
    let container = format!("agentd-{}", session.id);
    let owner = "{{index .Config.Labels \"agentd.owner\"}}";
    let label = podman(&["inspect", "--format", owner, &container]).text();

    let stray = format!("agentd-stray-{label}");
    let foreign = format!("agentd-foreign-{label}");
    let owned = format!("agentd.owner={label}");
    let image = Image::Busybox.name();
    podman(&["create", "--name", &stray, "--label", &owned, &image, "true"]).exits(0);
    podman(&["create", "--name", &foreign, &image, "true"]).exits(0);

    let mut second = Rig::default();
    second.daemon_keys.remove("state_dir");
    second.env.insert("XDG_STATE_HOME", second.dir.display().to_string());
    second.daemon_keys.insert("socket_path", json!(first.dir.join("second.sock")));
    second.profile("dev", Image::Busybox, "").start().run("true");
    podman(&["container", "exists", &stray]).exits(0);

    first.end(Signal::SIGQUIT);
    fs::create_dir(first.dir.join("state/sessions/left")).unwrap();
    first.start();
    until("the stray container to go", || podman(&["container", "exists", &stray]).code == 1);
    assert!(!first.dir.join("state/sessions/left").exists());

    podman(&["rm", &foreign]).exits(0);
    first.release(&session);
    first.wait(&session.id).ended("success");
}

#[test]
fn the_first_signal_drains_and_the_second_exits() {
    let mut rig = Rig::with(Image::Busybox, "");

    let session = rig.paused("dev", "pause; echo finished");
    rig.daemon.as_ref().unwrap().signal(Signal::SIGINT);
    until("the drain", || rig.log().contains("daemon.draining"));
    rig.cli(&["run", "dev"]).exits(6).says("shutting down");

    rig.release(&session);
    assert_eq!(rig.daemon.take().unwrap().exit_code(), 0);
    assert!(session.read("agentd/session.json").contains("\"success\""));
    assert!(rig.containers().is_empty());

    let leftovers = "
        find state/sessions state/trash -mindepth 1
        ls agentd.sock agentd.pid 2>/dev/null || true";
    assert_eq!(rig.sh(leftovers).text(), "");

    rig.start().paused("dev", "pause");
    rig.daemon.as_ref().unwrap().signal(Signal::SIGTERM);
    until("the drain", || rig.log().matches("daemon.draining").count() == 2);
    rig.end(Signal::SIGTERM);
    assert_eq!(rig.containers().len(), 1);
}

#[test]
fn logs_are_json_and_name_the_session() {
    let mut rig = Rig::with(Image::Busybox, "publish = \"branch\"");

    let failed = rig.session(&["run", "dev", "absent"]).ended("infrastructure_failure");
    let adopted = rig.paused("dev", "agentd tell hello; echo work > file; pause");
    rig.end(Signal::SIGQUIT);
    rig.start().release(&adopted);
    rig.wait(&adopted.id).ended("success");

    let lines: Vec<Value> =
        rig.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (session, event) in [
        (&failed, "runner.session_queued"),
        (&failed, "runner.session_error"),
        (&failed, "runner.session_teardown"),
        (&failed, "runner.session_outcome"),
        (&adopted, "runner.session_started"),
        (&adopted, "session.note"),
        (&adopted, "runner.session_adopted"),
        (&adopted, "publish.pushed"),
    ] {
        let mut of_session = lines.iter().filter(|line| line["session_id"] == *session.id);
        assert!(
            of_session.any(|line| line["event"] == event && line["profile"] == "dev"),
            "{event}"
        );
    }
}

#[test]
fn the_socket_is_private_and_speaks_plain_http() {
    let rig = Rig::with(Image::Busybox, "");

    let mode = |path: &str| rig.dir.join(path).metadata().unwrap().mode() & 0o777;
    assert_eq!(mode("agentd.sock"), 0o600);
    assert_eq!(mode("audit"), 0o700);
    assert_eq!(mode("state"), 0o700);
    assert_eq!(mode("state/signing-key"), 0o600);

    let id = "11111111-2222-4333-8444-555555555555";
    let run = json!({
        "profile": "dev",
        "session_id": id,
        "request": "cat /agentd/input/a",
        "inputs": [{ "name": "a", "content_base64": "aGk=" }],
    });
    for _ in 0..2 {
        assert!(post(&rig, &run.to_string()).starts_with("HTTP/1.0 202"));
    }
    let follow = format!("GET /v1/sessions/{id}/output?follow=true HTTP/1.0\r\n\r\n");
    assert!(exchange(&rig, &follow).ends_with("\r\n\r\nhi"));
    assert_eq!(rig.sessions().len(), 1);

    for bad in [
        r#"{"profile":"dev","timout":"1s"}"#,
        r#"{"profile":"dev","inputs":[{"name":"../a","content_base64":""}]}"#,
        "{",
    ] {
        assert!(post(&rig, bad).starts_with("HTTP/1.0 400"), "{bad}");
    }
}

#[test]
fn half_requests_and_huge_ones_hold_up_nobody() {
    let rig = Rig::with(Image::Busybox, "");
    std::thread::scope(|scope| {
        let half_head = scope.spawn(|| exchange(&rig, "GET /v1/sess"));
        let half_body = scope.spawn(|| {
            exchange(&rig, "POST /v1/sessions HTTP/1.1\r\nHost: a\r\nContent-Length: 50\r\n\r\n{")
        });

        let huge = "POST /v1/sessions HTTP/1.0\r\nContent-Length: 99999999\r\n\r\n";
        assert!(exchange(&rig, huge).contains("413"));
        rig.run("true");
        assert!(half_body.join().unwrap().contains("408"));
        assert!(!half_head.join().unwrap().contains("200"));
    });
}

#[test]
fn a_long_state_folder_with_odd_characters_works() {
    let mut rig = Rig::default();
    rig.daemon_keys.insert("state_dir", json!(format!("a:b, c/{}", "long".repeat(50))));
    rig.profile("dev", Image::Busybox, "").start();

    assert_eq!(rig.run("echo x > new").json["changes"]["files"], 1);
}

#[test]
fn a_restart_of_podmans_service_under_a_silent_session_loses_nothing() {
    let mut rig = Rig::default();
    let socket = rig.dir.join("podman.sock");
    let serve = || {
        let words = ["system", "service", "--time", "0", &format!("unix://{}", socket.display())];
        let service = Process::spawn(
            Command::new("podman").args(words).current_dir("/").stderr(Stdio::null()),
        );
        until("Podman's service", || UnixStream::connect(&socket).is_ok());
        service
    };
    let stop = |mut service: Process| {
        service.signal(Signal::SIGTERM);
        service.exit_code();
    };
    rig.daemon_keys.insert("podman_socket", json!(socket));

    rig.profile("dev", Image::Busybox, "")
        .start()
        .cli(&["run", "dev"])
        .exits(6)
        .says("Podman does not answer");

    let service = serve();
    let session = rig.paused("dev", "pause; exit 7");
    stop(service);
    rig.release(&session);

    rig.cli(&["wait", &session.id]).exits(6).says("is not sealed");
    assert!(!session.read("agentd/session.json").contains("outcome"));
    assert!(rig.log().contains("runner.lifecycle_failure"));

    let service = serve();
    until("the seal", || rig.session(&["show", &session.id]).json["state"] == "sealed");
    rig.cli(&["wait", &session.id]).exits(7);
    stop(service);
}

//! A session and its operator talk, and notices reach their receivers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use agentd_testkit::{Image, Rig, Server, Signal, eventually, sh, until};
use axum::Router;
use axum::http::{StatusCode, Uri};
use serde_json::Value;

const KEY: &str = "credentials = [{ name = \"KEY\", command = [\"echo\", \"the-secret-value\"] }]";

#[test]
fn questions_and_messages_are_masked_recorded_and_survive_a_restart() {
    let mut rig = Rig::with(Image::Glibc, &format!("network = {{ mode = \"none\" }}\n{KEY}"));

    let script = "
        agentd tell found $KEY
        echo \"got $(agentd ask \"May I use $KEY?\")\"
        until [ -e .runa/go ]; do sleep 0.02; done
        agentd inbox
        agentd inbox";
    let id = rig.detach("dev", script);
    until("the question", || rig.cli(&["ps"]).stdout.contains("asks: May I use [masked:KEY]?"));
    rig.end(Signal::SIGKILL);
    rig.start();
    until("the question again", || rig.cli(&["show", &id]).stdout.contains("asks: May I"));

    rig.cli(&["say", &id, "Yes,", "do"]).exits(0).says("Answered: May I");
    rig.cli(&["say", &id, "Hurry"]).exits(0).says("inbox");

    rig.end(Signal::SIGKILL);
    rig.start();
    rig.release(&rig.session(&["show", &id]));
    let session = rig.wait(&id).ended("success");

    assert_eq!(session.output(), "got Yes, do\nHurry\n");
    assert_eq!(session.events("note").len(), 1);
    assert_eq!(session.events("question").len(), 1);
    assert_eq!(session.events("message").len(), 2);
    assert_eq!(rig.files_with("the-secret-value"), "./agentd.toml\n");
    rig.cli(&["shell", &id]).exits(2).says("not running");
}

#[test]
fn talking_needs_no_shell_is_rate_limited_and_a_dead_asker_takes_no_answer() {
    let mut rig = Rig::default();
    rig.profile("bare", Image::Bare, "command = [\"agentd\", \"tell\", \"hello\"]")
        .profile("dev", Image::Busybox, "")
        .start();
    rig.cli(&["run", "bare"]).exits(0).says("the session says: hello");
    let flood = rig.run("for n in $(seq 12); do agentd tell $n || true; done");
    assert_eq!(flood.events("note").len(), 10);
    assert_eq!(flood.output().matches("a minute").count(), 2);

    let session = rig.paused("dev", "timeout 1 agentd ask Anyone || true; pause; agentd inbox");
    until("the question to go", || {
        rig.session(&["show", "last"]).events("question_withdrawn").len() == 1
    });
    rig.cli(&["say", "last", "Here"]).says("inbox");
    rig.release(&session);
    assert!(rig.wait("last").output().ends_with("Here\n"));
}

type Accepted = Arc<Mutex<Vec<(String, String)>>>;

/// A webhook that fails while `is_down`, and keeps the path and body of what it accepts.
fn receiver(is_down: &Arc<AtomicBool>) -> (Server, Accepted) {
    let accepted = Accepted::default();
    let seen = Arc::clone(&accepted);
    let is_down = Arc::clone(is_down);
    let accept = async move |uri: Uri, body: String| {
        if is_down.load(Ordering::SeqCst) {
            return StatusCode::BAD_GATEWAY;
        }
        seen.lock().unwrap().push((uri.path().to_owned(), body));
        StatusCode::OK
    };
    (Server::start(Router::new().fallback(accept), None), accepted)
}

#[test]
fn a_notice_waits_out_a_dead_receiver_and_a_restart_and_carries_the_seal() {
    let mut rig = Rig::default();

    let is_down = Arc::new(AtomicBool::new(true));
    let (server, accepted) = receiver(&is_down);
    for format in ["json", "slack", "ntfy"] {
        rig.profiles += &format!(
            r#"[[notify]]
            webhook = "http://127.0.0.1:{}/{format}?secret-part"
            format = "{format}"
            "#,
            server.port
        );
    }

    rig.profiles += r#"
        [[notify]]
        command = ["sh", "-c", "cat >> notices"]
        on = ["success", "work_failed"]
        "#;

    rig.profile("dev", Image::Busybox, "").start().run("true");
    let failed = rig.session(&["run", "dev", "--request", "agentd tell '<!channel> ```'; exit 5"]);
    until("the live receiver", || rig.sh("wc -l < notices").stdout == "2\n");
    until("a retry", || server.requests().len() > 3);
    rig.end(Signal::SIGKILL);
    is_down.store(false, Ordering::SeqCst);
    rig.start();
    let accepted = eventually("the notices", || {
        Some(accepted.lock().unwrap().clone()).filter(|accepted| accepted.len() == 6)
    });
    let body = |path: &str, text: &str| {
        accepted.iter().find(|(at, body)| at == path && body.contains(text)).unwrap().1.clone()
    };

    let digest = sh(&failed.record, "sha256sum agentd/session.json").text()[..64].to_owned();
    let json: Value = serde_json::from_str(&body("/json", "\"failure\"")).unwrap();
    assert_eq!(json["seal_digest"], *digest);
    assert_eq!(json["session_id"], *failed.id);
    assert_eq!(json["outcome"], "work_failed");
    assert_eq!(json["state"], "sealed");
    assert!(body("/ntfy", &digest).starts_with("work_failed: "));
    assert!(body("/slack", &digest).starts_with("{\"text\":"));
    assert!(body("/slack", "says").contains("&lt;!channel&gt; '''"));
    assert!(rig.log().contains("notify.failed"));
    assert!(!rig.log().contains("secret-part"));
}

#[test]
fn the_same_failure_is_reported_once_until_something_changes() {
    let mut rig = Rig::default();

    rig.profile("dev", Image::Busybox, "")
        .start()
        .cli(&["run", "dev", "--request", "exit 5"])
        .exits(5);
    rig.profiles += "[[notify]]\ncommand = [\"sh\", \"-c\", \"cat >> notices\"]\n";
    rig.write_config();
    rig.cli(&["reload"]).exits(0);
    for code in [5, 5, 9, 5, 9, 0, 5, 5, 42] {
        rig.cli(&["run", "dev", "--request", &format!("exit {code}")]).exits(code);
    }

    let codes = eventually("the last notice", || {
        Some(rig.sh("grep -o '\"exit_code\":[0-9]*' notices | cut -d: -f2 | xargs").stdout)
            .filter(|codes| codes.contains("42"))
    });
    assert_eq!(codes, "5 9 5 42\n");
}

#[test]
fn the_operators_own_stop_is_reported_only_to_a_receiver_that_asks_for_it() {
    let mut rig = Rig::default();
    rig.profiles += "[[notify]]\ncommand = [\"sh\", \"-c\", \"cat >> usual\"]\n";
    rig.profiles += r#"[[notify]]
        command = ["sh", "-c", "cat >> asked"]
        on = ["cancelled"]
        "#;
    rig.profile("dev", Image::Busybox, "").start().paused("dev", "pause");
    rig.cli(&["stop", "last"]).exits(0);
    rig.cli(&["run", "dev", "--request", "exit 5"]).exits(5);

    until("the notices", || rig.sh("grep cancelled asked; grep work_failed usual").code == 0);
    assert_eq!(rig.sh("wc -l < usual").text(), "1");
}

#[test]
fn mail_greets_its_relay_with_the_machines_name() {
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut rig = Rig::default();
    rig.profiles += &format!(
        r#"[[notify]]
        email = {{ to = "me@agentd.test", smtp = "smtp://{}" }}
        "#,
        relay.local_addr().unwrap()
    );
    rig.profile("dev", Image::Busybox, "").start();
    rig.cli(&["run", "dev", "--request", "exit 5"]).exits(5);

    let (mut client, _) = relay.accept().unwrap();
    client.write_all(b"220 relay\r\n").unwrap();
    let greeting = BufReader::new(client).lines().next().unwrap().unwrap();
    assert_eq!(greeting, format!("EHLO {}", rig.sh("uname -n").text()));
}

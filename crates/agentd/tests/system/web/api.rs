//! What the dashboard and a monitor read.

use std::fs;

use agentd_testkit::{Image, Rig, Server, Signal, Turn, model, project, until};
use serde_json::{Value, json};

use super::Site;

#[test]
fn the_published_description_is_the_one_that_the_code_makes() {
    let served = Site::with(Image::Busybox, "").call("GET /v1/openapi.json", "").is(200).json();
    let published: Value =
        serde_json::from_slice(&fs::read(project().join("docs/openapi.json")).unwrap()).unwrap();
    assert!(
        served == published,
        "docs/openapi.json is out of date; AGENTS.md says how to write it"
    );
}

#[test]
fn a_stream_goes_on_from_its_last_event_and_can_start_near_the_end() {
    let site = Site::with(Image::Busybox, "");
    let session = site.rig.paused("dev", "printf 'één\\n'; pause; echo two >&2");
    until("the first line", || session.output() == "één\n");
    site.rig.release(&session);

    let stream = |query: &str, header: &str| {
        let body = site
            .send(&format!("GET /v1/sessions/last/stream{query}"), &[&site.bearer(), header], "")
            .is(200)
            .body;
        assert!(body.contains("event: sealed"), "{body}");
        let data = body
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        data.filter_map(|data| Some(data["text"].as_str()?.to_owned())).collect::<String>()
    };
    assert_eq!(stream("", "Accept: */*"), "één\ntwo\n");
    assert_eq!(stream("?from=0", "Last-Event-ID: 6"), "two\n");
    assert_eq!(stream("?tail=3", "Accept: */*"), "wo\n");
}

#[test]
fn metrics_spending_and_a_live_conversation_tell_what_a_session_did() {
    let script = |request: &Value| match request["messages"].as_array().unwrap().len() {
        2 => Turn::bash("echo $HELD; nc refused.test 443 < /dev/null"),
        4 => Turn::bash("touch .runa/waits; until [ -e .runa/go ]; do sleep 0.02; done"),
        _ => Turn { text: "Done.".into(), ..Turn::end("success", "It ran.") },
    };
    let mut rig = Rig::default();
    let model = Server::start(model(script), None);
    rig.env.insert("HELD", "the-held-secret".into());
    rig.profiles += "[prices]\nm = { input = 1000, output = 0, cache_read = 0 }\n";
    let profile = format!(
        r#"max_sessions = 1
        network.mode = "allowlist"
        credentials = [{{ name = "HELD", source = "HELD" }}]
        [profiles.agent]
        model = "m"
        base_url = "http://localhost:{}""#,
        model.port
    );
    rig.profile("dev", Image::Busybox, &profile);
    let mut site = Site::of(rig);
    let has_metrics = |lines: &[&str]| {
        let text = site.call("GET /metrics", "").is(200).body;
        for line in lines {
            assert!(text.contains(&format!("\nagentd_{line}\n")), "no {line} in {text}");
        }
    };
    has_metrics(&[r#"outcomes_total{outcome="timed_out",profile="dev"} 0"#]);

    let session = site.rig.session(&["show", &site.rig.detach("dev", "Do it")]);
    let queued = site.rig.detach("dev", "Do it too");
    until("the command", || session.record.join("runa/waits").exists());
    site.send("GET /metrics", &[], "").is(401);
    has_metrics(&[
        r#"sessions{state="queued"} 1"#,
        r#"sessions{state="running"} 1"#,
        r#"tokens_total{kind="input",profile="dev"} 200"#,
        r#"refused_connections_total{profile="dev"} 1"#,
        r#"refused_requests_total{kind="login"} 1"#,
    ]);

    let conversation = |from: &Value| {
        site.call(&format!("GET /v1/sessions/{}/conversation?from={from}", session.id), "").is(200)
    };
    let so_far = conversation(&json!(0));
    assert!(so_far.body.contains("[masked:HELD]"));
    assert!(!so_far.body.contains("the-held-secret"));

    site.rig.cli(&["stop", &queued]).exits(0);
    site.rig.release(&session);
    site.rig.wait(&session.id).ended("success");
    assert_eq!(conversation(&so_far.json()["next"]).json()["lines"][1]["text"], "Done.");

    has_metrics(&[
        r#"outcomes_total{outcome="success",profile="dev"} 1"#,
        r#"phase_seconds_count{phase="running"} 1"#,
    ]);
    let spent = site.call("GET /v1/spending", "").is(200).json();
    assert_eq!(spent[0]["profile"], "dev");
    assert_eq!(spent[0]["usd"], json!(0.3));
    assert_eq!(spent[0]["tokens"], 450);

    // The same from a ledger of the first version, which had no such table.
    site.rig.end(Signal::SIGTERM);
    let state = site.rig.dir.join("state");
    site.rig.sh("cd state; for file in ledger.sqlite*; do mv $file new-$file; done").exits(0);
    let first = rusqlite::Connection::open(state.join("ledger.sqlite")).unwrap();
    first
        .execute_batch(include_str!("../../../../agentd-daemon/src/store/ledger/schema-1.sql"))
        .unwrap();
    first.execute("ATTACH ? AS new", [state.join("new-ledger.sqlite").to_str()]).unwrap();
    let copy = "
        INSERT INTO sessions SELECT position, id, profile, outcome, ended, entry FROM new.sessions;
        PRAGMA user_version = 1";
    first.execute_batch(copy).unwrap();
    drop(first);
    site.rig.start();
    assert_eq!(site.call("GET /v1/spending", "").json(), spent);
    assert!(!site.rig.log().contains("ledger.rebuilt"));
}

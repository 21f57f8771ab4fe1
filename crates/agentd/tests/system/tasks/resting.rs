//! A session that only waits gives up its slot and stops its clock, and no other does.

use std::convert::Infallible;
use std::time::Duration;

use agentd_testkit::{Image, Rig, Server, Session, Signal, eventually, until};
use axum::Router;
use axum::body::Body;
use serde_json::json;

use crate::network::HOST;

fn resting(rig: &Rig, id: &str) -> Session {
    eventually("the session to rest", || {
        let session = rig.session(&["show", id]);
        assert!(session.json["outcome"].is_null(), "{:#}", session.json);
        let has_started = session.json["state"] == "running";
        (has_started && !session.events("resting").is_empty()).then_some(session)
    })
}

#[test]
fn eight_askers_block_nobody_and_outlast_their_timeout() {
    let mut rig = Rig::default();
    rig.daemon_keys.insert("max_sessions", json!(1));
    rig.profile("asker", Image::Busybox, "timeout = \"4s\"")
        .profile("dev", Image::Busybox, "")
        .start();

    let askers = [(); 8].map(|()| rig.detach("asker", "agentd ask Which"));
    for id in &askers {
        resting(&rig, id);
    }

    // It has the only slot. Its sleep passes the askers' timeout, with no daemon.
    let other = rig.paused("dev", "pause; sleep 4; rm .runa/go .runa/paused; pause");
    rig.end(Signal::SIGKILL);
    rig.release(&other);
    until("the timeout to pass", || !other.record.join("runa/go").exists());
    rig.start();

    for id in &askers {
        until("the question", || rig.cli(&["show", id]).stdout.contains("Which"));
        rig.cli(&["say", id, "This"]).exits(0);
    }
    rig.release(&other);
    for id in &askers {
        assert_eq!(rig.wait(id).ended("success").output(), "This\n");
    }
}

/// Its reply never ends.
fn trickling_server() -> Server {
    let trickle = || {
        futures_util::stream::unfold((), async |()| {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Some((Ok::<_, Infallible>("."), ()))
        })
    };
    Server::start(Router::new().fallback(move || async move { Body::from_stream(trickle()) }), None)
}

#[test]
fn an_asker_that_computes_prints_or_downloads_still_times_out() {
    let server = trickling_server();
    let target = format!("{HOST}:{}", server.port);
    let mut rig = Rig::default();
    rig.daemon_keys.insert("max_sessions", json!(4));
    let settings = format!("timeout = \"3s\"\nnetwork = {{ allow = [\"{target}\"] }}");
    rig.profile("dev", Image::Busybox, &settings).start();

    let download = format!("wget -q -O /dev/null http://{target}");
    let works = ["while :; do :; done", "while sleep 0.2; do echo; done", &download];
    for id in works.map(|work| rig.detach("dev", &format!("agentd ask Which & {work}"))) {
        assert_eq!(rig.wait(&id).ended("timed_out").events("question").len(), 1);
    }
}

#[test]
fn a_rest_ends_with_new_work_even_while_the_daemon_is_away() {
    let mut rig = Rig::with(Image::Busybox, "timeout = \"3s\"");
    let script = "
        trap 'touch .runa/signalled; exit' TERM
        agentd ask Which &
        until [ -e .runa/go ]; do sleep 0.5; done
        while :; do :; done";
    let session = resting(&rig, &rig.detach("dev", script));

    rig.end(Signal::SIGKILL);
    rig.release(&session);

    until("the deadline", || session.record.join("runa/signalled").exists());
    rig.start().wait(&session.id).ended("timed_out");
}

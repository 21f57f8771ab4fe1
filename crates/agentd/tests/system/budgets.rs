//! Metering, and stopping at the budget.

use std::time::Duration;

use agentd_testkit::{CALL_USAGE, Image, Rig, Server, Signal, eventually, scripted_model};
use axum::Router;
use axum::body::Body;
use axum::routing::post;
use futures_util::stream::{StreamExt, iter, once};
use serde_json::{Value, json};

use crate::network::HOST;

/// At these prices each scripted call costs $0.25.
const PRICES: &str = "[prices]\nm = { input = 1000, output = 6000, cache_read = 1000 }\n";

/// `call PATH [MORE JSON]` posts to the model.
const CALL: &str = r#"call() {
    curl -sS -H 'content-type: application/json' $URL/$1 -d "{\"model\": \"${MODEL:-m}\"$2}"
}"#;

fn rig(budget: &str) -> (Rig, Server) {
    let zipped = async || {
        let usage = r#"{"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 30}"#;
        let script = format!(r#"echo '{{"usage": {usage}}}' | gzip"#);
        let zipped = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        ([("content-encoding", "gzip")], zipped.stdout)
    };
    let slow = async || {
        let last = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            "data: {\"usage\": {\"prompt_tokens\": 900, \"completion_tokens\": 99}}\n\n"
        };
        Body::from_stream(iter(["data: {}\n\n"]).chain(once(last)).map(Ok::<_, String>))
    };
    let broken = async || {
        let cut = async {
            tokio::time::sleep(Duration::from_millis(200)).await;
            Err("cut off")
        };
        Body::from_stream(iter([Ok("data: {}\n\n"); 50]).chain(once(cut)))
    };
    let start = r#"data: {"message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}"#;
    let unfinished = async move || format!("{start}\n\n{}", "data: {}\n\n".repeat(49));
    let reporting =
        async |request: axum::Json<Value>| json!({ "usage": request["usage"] }).to_string();
    let routes = scripted_model(Vec::new())
        .route("/reporting/v1/messages", post(reporting))
        .route("/unfinished/v1/messages", post(unfinished))
        .route("/zipped/v1/messages", post(zipped))
        .route("/slow/chat/completions", post(slow))
        .route("/broken/chat/completions", post(broken))
        .route("/silent/v1/messages", post(async || "{}"))
        .route("/failing/v1/messages", post(async || axum::http::StatusCode::SERVICE_UNAVAILABLE));
    let mut rig = Rig::default();
    let model = Server::start(routes, None);
    let host = format!("{HOST}:{}", model.port);
    rig.env.insert("KEY", "the-real-value".into());
    rig.profiles += PRICES;
    let more = format!(
        r#"env = {{ URL = "http://{host}" }}
        budget = {{ {budget} }}
        credentials = [{{ name = "KEY", source = "KEY", hosts = ["{host}"] }}]"#
    );
    rig.profile("dev", Image::Host, &more).start();
    (rig, model)
}

#[test]
fn every_api_is_metered_streamed_or_not_and_compressed() {
    let (rig, _model) = rig("usd = 100");

    let script = format!(
        "{CALL}
        for path in messages responses chat/completions; do
            call v1/$path
            call v1/$path ', \"stream\": true'
        done
        call zipped/v1/messages
        call failing/v1/messages
        call v1/messages/count_tokens
        echo '{{\"model\": \"m\"}}' | gzip | curl -fsS -H 'content-type: application/json' \
            -H 'content-encoding: gzip' --data-binary @- $URL/v1/responses"
    );
    let session = rig.run(&script);

    let usage = &session.json["usage"];
    let [input, output, cache_read] = CALL_USAGE;
    assert_eq!(usage["input_tokens"], 8 * input);
    assert_eq!(usage["output_tokens"], 8 * output);
    assert_eq!(usage["cache_read_tokens"], 8 * cache_read);
    assert_eq!(usage["usd"], json!(2.0));
    assert_eq!(session.events("model_call").len(), 8);
    rig.cli(&["show", "last"])
        .says("8 model calls: 800 input, 160 output and 240 cached tokens, $2.0000");
}

#[test]
fn at_the_limit_the_call_is_refused_the_session_stops_and_its_work_is_saved() {
    for (budget, afterwards) in [("tokens = 300", "sleep 60"), ("usd = 0.5", "exit 0")] {
        let (rig, model) = rig(budget);
        let script = format!(
            "{CALL}
            echo work > file
            for n in 1 2 3; do call v1/messages; done
            {afterwards}"
        );
        rig.cli(&["run", "dev", "--request", &script]).exits(7).says("agentd refused the call");

        let session = rig
            .wait("last")
            .ended("budget_exceeded")
            .because(&format!("budget.{}", budget.replace('=', "is")));

        assert_eq!(model.requests().len(), 2);
        assert_eq!(session.json["changes"]["files"], 1);
    }
}

#[test]
fn a_budget_that_cannot_be_enforced_is_never_unlimited() {
    let (rig, model) = rig("usd = 100");

    for (script, reason) in [
        ("MODEL=unpriced call v1/messages", "has no price"),
        ("call v1/responses ', \"background\": true'", "background"),
        ("call silent/v1/messages; call v1/messages", "reported no usage"),
    ] {
        rig.session(&["run", "dev", "--request", &format!("{CALL}; {script}")])
            .ended("budget_exceeded")
            .because(reason);
    }

    let unmetered = format!(
        "{CALL}
        call v1/messages/batches
        curl -sS -H 'connection: upgrade' -H 'upgrade: websocket' $URL/v1/responses"
    );
    let refusals = rig.run(&unmetered).output();

    assert_eq!(refusals.matches("meter").count(), 2);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_client_that_hangs_up_early_still_pays() {
    let (rig, _model) = rig("daily_usd = 100");

    let script = "
        curl -sN $URL/slow/chat/completions -d '{\"model\": \"m\"}' > /tmp/first &
        until [ -s /tmp/first ]; do sleep 0.01; done
        kill $!";
    let session = rig.run(script);
    assert_eq!(session.json["usage"]["output_tokens"], 99);
}

#[test]
fn the_daily_budget_holds_across_sessions_restarts_and_a_lost_ledger() {
    let day = || chrono::Utc::now().date_naive();
    // A run that crosses midnight proves nothing, and is repeated.
    let (outcome, calls) = loop {
        let (mut rig, model) = rig("daily_usd = 0.75");
        let began = day();
        rig.run(&format!("{CALL}; call v1/messages"));
        let script = format!(
            "{CALL}
            call v1/messages
            pause
            call v1/messages
            call v1/messages"
        );
        let session = rig.paused("dev", &script);
        rig.end(Signal::SIGKILL);
        rig.sh("rm state/ledger.sqlite*").exits(0);
        rig.start().release(&session);
        let session = eventually("the seal", || {
            Some(rig.session(&["show", &session.id])).filter(|it| it.json["state"] == "sealed")
        });
        let watched =
            rig.session(&["run", "dev", "--request", &format!("{CALL}; call v1/messages")]);
        if day() == began {
            watched.ended("budget_exceeded").because("budget.daily_usd is 0.75");
            assert_eq!(session.json["usage"]["usd"], 0.5);
            break (session, model.requests().len());
        }
    };

    outcome.ended("parked").because("budget.daily_usd is 0.75");
    assert_eq!(calls, 3);
}

#[test]
fn a_reply_that_is_cut_off_is_not_free() {
    for path in ["broken/chat/completions", "unfinished/v1/messages"] {
        let (rig, model) = rig("tokens = 50");
        let script = format!("{CALL}; call {path} || true; call v1/messages");
        let session = rig.session(&["run", "dev", "--request", &script]).ended("budget_exceeded");

        let call = &session.events("model_call")[0];
        assert_eq!(call["estimated"], true);
        assert_eq!(call["output_tokens"], 50);
        assert_eq!(model.requests().len(), 1);
    }
}

/// A call whose reply has `usage`.
fn reporting(usage: Value) -> String {
    format!("{CALL}; call reporting/v1/messages ', \"usage\": {usage}'")
}

#[test]
fn whatever_a_usage_reports_is_counted_and_priced() {
    let (rig, _model) = rig("usd = 100");
    let charged = |usage| rig.run(&reporting(usage)).json["usage"].clone();

    let thinking =
        charged(json!({ "prompt_tokens": 20, "completion_tokens": 424, "total_tokens": 1016 }));
    assert_eq!(thinking["output_tokens"], 996);

    let compacted = charged(json!({ "input_tokens": 10, "output_tokens": 1, "iterations": [
        { "type": "compaction", "input_tokens": 1000, "output_tokens": 100 },
        { "type": "message", "input_tokens": 10, "output_tokens": 1 },
    ] }));
    assert_eq!(compacted["input_tokens"], 1010);
    assert_eq!(compacted["usd"], 1.616);

    let for_an_hour = charged(json!({
        "input_tokens": 0, "cache_creation_input_tokens": 1000,
        "cache_creation": { "ephemeral_1h_input_tokens": 1000 },
    }));
    assert_eq!(for_an_hour["usd"], 2.0);

    let written = charged(
        json!({ "input_tokens": 1000, "input_tokens_details": { "cache_write_tokens": 1000 } }),
    );
    assert_eq!(written["cache_write_tokens"], 1000);
    assert_eq!(written["usd"], 1.25);
}

#[test]
fn an_advisor_without_a_price_stops_the_session() {
    let (rig, _model) = rig("usd = 100");

    let advisor = json!({ "type": "advisor_message", "model": "large", "input_tokens": 5 });
    let script = reporting(json!({ "input_tokens": 1, "iterations": [advisor] }));
    rig.session(&["run", "dev", "--request", &script])
        .ended("budget_exceeded")
        .because("\"large\" has no price");
}

#[test]
fn under_a_budget_a_provider_gets_only_what_is_metered_or_free() {
    let mut rig = Rig::default();
    let server = Server::start(Router::new().fallback(async || ""), None);
    let host = format!("{HOST}:{}", server.port);
    rig.env.insert("KEY", "the-real-value".into());
    for (profile, key, budget) in [
        ("dev", "ANTHROPIC_API_KEY", "tokens = 1000"),
        ("unlimited", "ANTHROPIC_API_KEY", ""),
        ("other", "TRACKER_TOKEN", "tokens = 1000"),
    ] {
        let more = format!(
            "budget = {{ {budget} }}
            credentials = [{{ name = '{key}', source = 'KEY', hosts = ['{host}'] }}]"
        );
        rig.profile(profile, Image::Host, &more);
    }
    rig.start();

    let script = format!(
        "ask() {{
            path=$1
            shift
            curl -sS -o /dev/null -w '%{{http_code}} ' http://{host}/$path \"$@\"
        }}
        ask v1/sessions -d '{{}}'
        ask v1/agents/a -X PUT -d '{{}}'
        ask v1/messages/count_tokens -d '{{}}'
        ask v1/models
        ask api/show -d '{{}}'"
    );
    let statuses = |profile| rig.cli(&["run", profile, "--request", &script]).text();
    assert_eq!(statuses("dev"), "403 403 200 200 200");
    assert_eq!(statuses("unlimited"), "200 200 200 200 200");
    assert_eq!(statuses("other"), "200 200 200 200 200");
}

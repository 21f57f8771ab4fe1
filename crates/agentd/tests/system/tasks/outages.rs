//! Tasks wait for a quota, a model or a remote, and then go on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use agentd_testkit::{Image, Rig, Server, Signal, git_backend, project, scripted_model, until};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{notices, task, tasks};
use crate::network::HOST;

const KEY: &str = "the-real-value";
const NOTIFY: &str = "[[notify]]\ncommand = ['sh', '-c', 'cat >> notices']\n";

/// Fails unless the model answers with a success.
const CALL: &str = r#"call() {
    curl -sS --fail-with-body -D /tmp/head -H "x-api-key: ${1:-$KEY}" \
        -H 'content-type: application/json' $URL/v1/messages -d '{"model": "m"}'
}"#;

/// A model that gives everyone the answer in `refusal`, if there is one.
struct Provider {
    server: Server,
    refusal: Arc<Mutex<Option<(u16, String)>>>,
}

impl Provider {
    fn start() -> Self {
        let refusal = Arc::<Mutex<Option<(u16, String)>>>::default();
        let current = Arc::clone(&refusal);
        let refuse = move |request: Request, next: Next| {
            let refusal = current.lock().unwrap().clone();
            async move {
                match refusal {
                    Some((code, body)) => {
                        (StatusCode::from_u16(code).unwrap(), body).into_response()
                    }
                    None => next.run(request).await,
                }
            }
        };
        let server = Server::start(scripted_model(Vec::new()).layer(from_fn(refuse)), None);
        Self { server, refusal }
    }

    fn refuse(&self, status: u16, error: Value) {
        *self.refusal.lock().unwrap() = Some((status, json!({ "error": error }).to_string()));
    }

    fn run_out(&self) {
        self.refuse(429, json!({ "type": "insufficient_quota", "message": "No credit" }));
    }

    fn recover(&self) {
        *self.refusal.lock().unwrap() = None;
    }

    /// A daemon that runs one session at a time. `dev` and `other` share the key.
    fn rig(&self, more: &str) -> Rig {
        let mut rig = Rig::default();
        let host = format!("{HOST}:{}", self.server.port);
        let keys = format!(
            r#"env = {{ URL = "http://{host}" }}
            credentials = [{{ name = "KEY", source = "KEY", hosts = ["{host}"] }}]
            {more}"#
        );
        rig.env.insert("KEY", KEY.into());
        rig.daemon_keys.insert("max_sessions", json!(1));
        rig.profiles += NOTIFY;
        rig.profiles += "[prices]\nm = { input = 1000, output = 6000, cache_read = 1000 }\n";
        rig.profile("dev", Image::Host, &keys).profile("other", Image::Host, &keys);
        rig
    }
}

/// Returns once all of `ids` wait for `kind` at the same time.
fn until_waiting(rig: &Rig, ids: &[String], kind: &str) {
    until(&format!("the tasks to wait for {kind}"), || {
        let waits = |task: &Value| task["state"] == "waiting" && task["waits_for"]["kind"] == kind;
        let all = tasks(rig);
        ids.iter().all(|id| all.iter().any(|task| task["task_id"] == **id && waits(task)))
    });
}

/// A crash can deliver a notice twice, so this waits until the outbox has let go of it.
fn until_told(rig: &Rig) {
    let ledger = rusqlite::Connection::open(rig.dir.join("state/ledger.sqlite")).unwrap();
    until("the notice", || {
        let known = std::fs::read_to_string(rig.dir.join("state/outages.json")).unwrap_or_default();
        let undelivered = || ledger.query_row("SELECT count(*) FROM outbox", [], |row| row.get(0));
        !notices(rig).is_empty() && known.contains(r#""untold":null"#) && undelivered() == Ok(0)
    });
}

#[track_caller]
fn assert_one_notice(rig: &Rig, text: &str) {
    let mut notices = notices(rig);
    notices.retain(|notice| notice.starts_with("outage: "));
    assert_eq!(notices.len(), 1, "{notices:#?}");
    assert!(notices[0].contains(text), "{}", notices[0]);
}

/// Each session of these adds a line to `tries`, and a task that gets through prints them.
fn queue_five(rig: &Rig, call: &str) -> Vec<String> {
    let script = format!("{CALL}; echo try >> tries; {call}; echo; cat tries");
    ["dev", "dev", "other", "dev", "other"].map(|profile| rig.detach(profile, &script)).into()
}

fn assert_all_go_on_from_their_work(rig: &Rig, ids: &[String]) {
    for id in ids {
        let output = rig.wait(id).ended("success").output();
        let sessions = task(rig, id)["sessions"].as_array().unwrap().len();
        assert_eq!(output.matches("try\n").count(), sessions, "{output}");
    }
}

#[test]
fn runs_wait_for_a_spent_quota_through_a_kill_until_a_probe_gets_through() {
    let provider = Provider::start();
    let mut rig = provider.rig("");
    provider.run_out();

    // Exit code 0 does not hide the refusal.
    let ids = queue_five(rig.start(), "call || { cat /tmp/head; exit 0; }");
    until_waiting(&rig, &ids, "quota");
    let first = rig.session(&["show", &ids[0]]).ended("parked").because("429 No credit");
    assert!(first.output().contains("x-should-retry: false"));
    assert_eq!(first.events("model_refused")[0]["key"]["brokered"], "KEY");

    until_told(&rig);
    rig.end(Signal::SIGKILL);
    let calls = provider.server.requests().len();
    rig.start();
    until("a probe", || provider.server.requests().len() > calls);

    provider.recover();
    assert_all_go_on_from_their_work(&rig, &ids);
    assert_one_notice(&rig, "No credit");
    assert_eq!(notices(&rig).len(), 1);
}

#[test]
fn nothing_starts_before_a_known_reset_unless_the_operator_asks() {
    let provider = Provider::start();
    let mut rig = provider.rig("");
    let reset_in = |seconds: i64| {
        let reset = chrono::Utc::now().timestamp() + seconds;
        provider.refuse(429, json!({ "type": "usage_limit_reached", "resets_at": reset }));
    };
    reset_in(3600);

    // An agent that does not give up is stopped.
    let ids = queue_five(rig.start(), "call || { [ -e once ] && exit 1; touch once; sleep 600; }");
    until_waiting(&rig, &ids, "quota");
    until_told(&rig);
    rig.end(Signal::SIGKILL);
    until_waiting(rig.start(), &ids, "quota");
    assert!(task(&rig, &ids[4])["waits_for"]["until"].is_string());

    rig.cli(&["run", "other", "--request", "true"]).exits(6).says("is spent").says("--detach");
    assert_eq!(provider.server.requests().len(), 1);

    // The probe learns of an earlier reset, which nothing but the timer then announces.
    reset_in(5);
    rig.cli(&["retry", &ids[0]]).exits(0);
    until("the probe", || provider.server.requests().len() > 1);
    provider.recover();
    assert_all_go_on_from_their_work(&rig, &ids);
    assert_one_notice(&rig, "Tasks wait until 20");
}

#[test]
fn a_wrong_key_and_a_run_that_is_watched_fail_at_once() {
    let provider = Provider::start();
    let mut rig = provider.rig("");
    let script = format!("{CALL}; call");
    rig.start();

    provider.refuse(401, json!({ "type": "authentication_error" }));
    rig.wait(&rig.detach("dev", &script)).ended("generic_failure");

    provider.run_out();
    let watched = rig.session(&["run", "dev", "--request", &script]);
    watched.ended("generic_failure").because("No credit").because("add credit");
    provider.refuse(529, json!({ "type": "overloaded_error" }));
    rig.session(&["run", "dev", "--request", &script]).ended("generic_failure").because("is down");

    assert!(tasks(&rig).iter().all(|task| task["state"] == "failed"));
}

#[test]
fn a_key_of_the_sessions_own_holds_up_no_other_profile() {
    let provider = Provider::start();
    let mut rig = provider.rig("");
    let reset = chrono::Utc::now().timestamp() + 3600;
    provider.refuse(429, json!({ "type": "usage_limit_reached", "resets_at": reset }));

    let id = rig.start().detach("dev", &format!("{CALL}; call my-own-key"));
    until_waiting(&rig, std::slice::from_ref(&id), "quota");

    provider.recover();
    rig.wait(&rig.detach("other", &format!("{CALL}; call"))).ended("success");
    assert_eq!(task(&rig, &id)["state"], "waiting");
}

#[test]
fn a_model_that_is_down_parks_only_a_command_that_fails() {
    let provider = Provider::start();
    let mut rig = provider.rig("");
    let overloaded = r#"data: {"type": "error", "error": {"type": "overloaded_error"}}"#;
    *provider.refusal.lock().unwrap() = Some((200, format!("{overloaded}\n\n")));

    let carries_on = rig.start().detach("dev", &format!("{CALL}; call"));
    rig.wait(&carries_on).ended("success");
    let id = rig.detach("dev", &format!("{CALL}; call | grep -v overloaded | grep usage"));
    until_told(&rig);

    provider.recover();
    rig.wait(&id).ended("success");
    assert_one_notice(&rig, "is down");
}

#[test]
fn the_daily_budget_parks_until_a_reload_raises_it() {
    let provider = Provider::start();
    let mut rig = provider.rig("budget = { daily_usd = 0.25 }");

    // Should midnight fall between the first two calls, the third is refused.
    let id = rig.start().detach("dev", &format!("{CALL}; call; call; call"));
    until_waiting(&rig, std::slice::from_ref(&id), "quota");
    assert!(task(&rig, &id)["waits_for"]["until"].as_str().unwrap().contains("T00:00:00"));

    rig.profiles = rig.profiles.replace("daily_usd = 0.25", "daily_usd = 9");
    rig.write_config();
    rig.cli(&["reload"]).exits(0);
    rig.wait(&id).ended("success");
}

/// The fixture's outage began long ago, and its next probe is far off.
#[test]
fn after_a_day_the_waiting_tasks_fail_with_the_cause() {
    let provider = Provider::start();
    let mut rig = provider.rig("");
    let fixture = project().join("crates/agentd/tests/fixtures/outages-1/state");
    rig.sh(&format!("cp -r '{}' .; chmod -R u+w state", fixture.display())).exits(0);
    provider.run_out();

    let ids = queue_five(rig.start(), "call");
    until_waiting(&rig, &ids, "quota");
    rig.cli(&["reload"]).exits(0);

    for id in &ids {
        rig.wait(id).ended("infrastructure_failure").because("after a day").because("No credit");
    }
    assert_eq!(provider.server.requests().len(), 1);

    provider.recover();
    rig.wait(&rig.detach("dev", &format!("{CALL}; call"))).ended("success");
}

#[test]
fn twenty_runs_and_their_pushes_outlast_a_git_outage_and_a_kill() {
    let mut rig = Rig::default();
    let is_away = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&is_away);
    let refuse = move |request: Request, next: Next| {
        let is_away = switch.load(Ordering::SeqCst);
        async move {
            if is_away { StatusCode::BAD_GATEWAY.into_response() } else { next.run(request).await }
        }
    };
    let forge = Server::start(git_backend(rig.dir.clone()).layer(from_fn(refuse)), None);
    let url = format!("http://127.0.0.1:{}/origin", forge.port);
    rig.daemon_keys.insert("max_sessions", json!(3));
    rig.profiles += NOTIFY;
    rig.profile("dev", Image::Busybox, &format!("repo = '{url}'\npublish = 'branch'")).start();

    let pushing = [0, 1].map(|_| rig.paused("dev", "touch work; pause"));
    is_away.store(true, Ordering::SeqCst);
    let mut ids: Vec<String> = (0..18).map(|_| rig.detach("dev", "touch work")).collect();
    for session in &pushing {
        rig.release(session);
        ids.push(session.id.clone());
    }
    until("the pushes to wait", || {
        let waits = |id: &String| task(&rig, id)["waits_for"]["kind"] == "remote";
        ids[17..].iter().all(waits)
    });
    rig.cli(&["tasks"]).says("not pushed yet");
    rig.cli(&["publish", &pushing[0].id]).says("once the remote is back");

    // Neither an address that has never worked nor a run that is watched waits.
    let unknown = rig.cli(&["run", "dev", &format!("{url}-2"), "--detach"]).text();
    rig.wait(&unknown).ended("infrastructure_failure").because("502");
    rig.cli(&["run", "dev"]).exits(6).says("502").says("--detach");

    until_told(&rig);
    rig.end(Signal::SIGKILL);
    is_away.store(false, Ordering::SeqCst);
    rig.start();

    let done = || tasks(&rig).iter().filter(|task| task["state"] == "done").count();
    until("all to be done", || done() == 20);
    let branches = || rig.sh("git -C origin branch --list 'agentd/*'").stdout.lines().count();
    until("all to be pushed", || branches() == 20);
    assert_one_notice(&rig, "502");
}

#[test]
fn a_local_repository_that_is_gone_is_waited_for_and_a_stop_gives_up_a_push() {
    let rig = Rig::with(Image::Busybox, "publish = 'branch'");
    let pushing = [0, 1].map(|_| rig.paused("dev", "touch work; pause"));
    rig.sh("mv origin elsewhere").exits(0);
    for session in &pushing {
        rig.release(session);
    }
    let [stopped, pushed] = pushing.map(|session| session.id);
    let queued = rig.detach("dev", "true");
    until_waiting(&rig, &[stopped.clone(), pushed.clone(), queued.clone()], "remote");
    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).says("Pruned 0");

    // A stop is refused while the push is the probe.
    let push_of = |id: &str| rig.session(&["show", id]).json["publication"]["status"].clone();
    until("the stop", || {
        rig.cli(&["stop", &stopped]);
        push_of(&stopped) == "denied"
    });

    rig.sh("mv elsewhere origin").exits(0);
    rig.cli(&["retry", &pushed]);
    until("the push", || push_of(&pushed) == "published");
    rig.wait(&queued).ended("success");
    assert_eq!(rig.sh("git -C origin branch --list 'agentd/*'").stdout.lines().count(), 1);
}

//! Children that a session starts in other profiles, and waits for.

use agentd_testkit::{Image, Rig, Server, Turn, eventually, model, until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{notices, parked, restart_without_ledger, rig_with_notices, task, tasks};

const SPAWNS_ITSELF: &str = "spawn = [\"dev\"]";

fn child_of(rig: &Rig, parent: &str) -> String {
    let is_child = |task: &Value| task["spawned_by"] == parent;
    let child = eventually("a child", || tasks(rig).into_iter().find(is_child));
    child["task_id"].as_str().unwrap().into()
}

#[test]
fn a_child_takes_its_waiting_parents_slot_and_its_question_reaches_the_operator() {
    let mut rig =
        rig_with_notices(&format!("{SPAWNS_ITSELF}\nmax_sessions = 1\npublish = \"branch\""));
    let script = r#"
        echo begun > work
        child=$(agentd spawn dev --title Helper --request 'cat work; agentd ask "Which?" > answer')
        agentd wait "$child" && test -s ".git/refs/heads/agentd/$child""#;
    let parent = rig.detach("dev", script);
    let child = child_of(&rig, &parent);
    until("the notice", || notices(&rig).iter().any(|notice| notice.ends_with("Which?")));

    rig.end(Signal::SIGKILL);
    rig.start().cli(&["say", &child, "That"]).exits(0);
    rig.wait(&parent).ended("success");
    assert_eq!(rig.wait(&child).output(), "begun\n");
    assert_eq!(task(&rig, &child)["title"], "Helper");
    assert_eq!(
        rig.sh("git -C origin branch --list 'agentd/*'").text().trim(),
        format!("agentd/dev/{parent}")
    );
    assert_eq!(notices(&rig).len(), 1, "{:?}", notices(&rig));
}

#[test]
fn a_parked_parent_deals_with_a_question_and_a_failure_before_the_operator_hears_of_them() {
    let rig = rig_with_notices(SPAWNS_ITSELF);
    let script = r#"
        if [ -z "$AGENTD_WAKE" ]; then
            agentd spawn dev --request 'test -n "$AGENTD_WAKE" || exec agentd park --ask Which; grep mend "$AGENTD_WAKE"' > .runa/child
        elif grep -q 'asks: Which' "$AGENTD_WAKE"; then agentd say "$(cat .runa/child)" That
        elif grep -q failed "$AGENTD_WAKE"; then agentd say "$(cat .runa/child)" mend it
        else exec agentd wait; fi
        agentd park"#;
    let parent = rig.detach("dev", script);
    let child = child_of(&rig, &parent);

    rig.wait(&parent).ended("success");
    assert_eq!(task(&rig, &child)["sessions"].as_array().unwrap().len(), 3);
    assert_eq!(notices(&rig), [""; 0]);
}

#[test]
fn the_operator_hears_what_a_parent_leaves_alone_and_a_stop_ends_the_whole_tree() {
    let rig = rig_with_notices(SPAWNS_ITSELF);
    let script = r#"
        [ -n "$AGENTD_WAKE" ] || agentd spawn dev --request 'agentd spawn dev --request "sleep 600"; agentd park --ask Which'
        agentd park"#;
    let parent = rig.detach("dev", script);
    let child = child_of(&rig, &parent);
    child_of(&rig, &child);
    until("the notice", || notices(&rig).iter().any(|notice| notice.ends_with("Which")));
    assert_eq!(parked(&rig, &parent, "tasks")["sessions"].as_array().unwrap().len(), 2);

    rig.cli(&["stop", &parent]).exits(0);
    until("the tree to end", || tasks(&rig).iter().all(|task| task["state"] == "cancelled"));
    assert_eq!(tasks(&rig).len(), 3);
    assert_eq!(notices(&rig).len(), 1, "{:?}", notices(&rig));
}

#[test]
fn a_tree_keeps_to_its_profiles_its_depth_and_its_size() {
    let mut rig = Rig::default();
    rig.profile("other", Image::Busybox, "max_sessions = 1\nrepo = \"origin/.git\"");
    rig.profile("wide", Image::Busybox, "spawn = [\"other\"]");
    rig.profile("dev", Image::Busybox, SPAWNS_ITSELF).start();

    let refused = rig.session(&["run", "dev", "--request", "agentd spawn other --request true"]);
    assert!(
        refused.output().contains("profile dev may not spawn \"other\""),
        "{}",
        refused.output()
    );

    let deeper = r#"agentd wait "$(agentd spawn dev --request "$AGENTD_REQUEST" || echo none)""#;
    rig.session(&["run", "dev", "--request", deeper]).ended("generic_failure");
    assert_eq!(tasks(&rig).len(), 1 + 4);
    rig.cli(&["logs", "last"]).says("at most 4 tasks deep");

    // The first takes the profile's one place, so that the others only wait.
    let wider = "n=0; while agentd spawn other --request 'sleep 600' > /dev/null; do n=$((n+1)); done; echo $n";
    let wide = rig.session(&["run", "wide", "--request", wider]).ended("success");
    assert!(
        wide.output().contains("at most 100 tasks") && wide.output().contains("99\n"),
        "{}",
        wide.output()
    );
    rig.cli(&["stop", &wide.id]).exits(0);
}

#[test]
fn a_childs_calls_draw_on_its_parents_budget() {
    let server = Server::start(model(|_| Turn::say("More.")), None);
    let mut rig = Rig::default();
    let agent = format!(
        "[profiles.agent]\nbase_url = \"http://localhost:{}/v1\"\nmodel = \"m\"",
        server.port
    );
    rig.profile("worker", Image::Busybox, &format!("network.mode = \"allowlist\"\n{agent}"));
    let key = "credentials = [{ name = \"OPENAI_API_KEY\", source = \"PATH\" }]";
    rig.profile("dev", Image::Busybox, &format!("spawn = [\"worker\"]\nbudget.tokens = 1\n{key}"))
        .start();

    let parent = rig.session(&[
        "run",
        "dev",
        "--request",
        "agentd wait $(agentd spawn worker --request Work)",
    ]);
    assert_eq!(parent.json["exit_code"], json!(7), "{}", parent.output());
    let child =
        rig.wait(&child_of(&rig, &parent.id)).ended("budget_exceeded").because("above this one");
    assert_eq!(child.json["usage"]["calls"], 1);
}

#[test]
fn a_parent_can_spawn_while_the_daemon_winds_down_and_the_next_daemon_runs_the_child() {
    let mut rig = Rig::with(Image::Busybox, SPAWNS_ITSELF);
    let parent = rig.paused("dev", "pause; agentd wait $(agentd spawn dev --request true)");
    rig.daemon.as_ref().unwrap().signal(Signal::SIGTERM);
    until("the drain", || rig.log().contains("daemon.draining"));
    rig.release(&parent);
    assert_eq!(rig.daemon.take().unwrap().exit_code(), 0);

    assert!(rig.start().wait(&parent.id).ended("success").output().contains("success"));
}

#[test]
fn a_parent_hears_of_a_parked_childs_question_after_the_ledger_is_lost() {
    let mut rig = Rig::with(Image::Busybox, SPAWNS_ITSELF);
    let script = r#"
        if [ -n "$AGENTD_WAKE" ]; then exec cat "$AGENTD_WAKE"; fi
        agentd spawn dev --request 'agentd park --ask Which'; pause; agentd park"#;
    let parent = rig.paused("dev", script);
    parked(&rig, &child_of(&rig, &parent.id), "answer");

    restart_without_ledger(&mut rig);
    rig.release(&parent);
    assert!(rig.wait(&parent.id).ended("success").output().contains("asks: Which"));
}

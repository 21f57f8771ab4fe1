//! The commits on a pull request's branch.

use agentd_core::forge::Kind;
use agentd_testkit::forges::{MAINTAINER, TestForge};
use agentd_testkit::{Image, Rig, Server, Session, Turn, model, until};
use serde_json::{Value, json};

/// It runs the request, or else the first line of what has woken it.
const COMMAND: &str = r#"
    command = ["sh", "-ec", '''
        [ "$AGENTD_WAKE" ] || { eval "$AGENTD_REQUEST"; exit; }
        eval "$(head -1 "$AGENTD_WAKE")"''']
    verify = ["test", "-e", "README"]
    credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]
    author = "Site Bot <bot@example.com>""#;

/// All forges have the same git, and a scripted one starts soonest.
fn start(poll: &str, keys: &str) -> (TestForge, Rig) {
    let forge = TestForge::start(Kind::GitHub);
    let mut rig = Rig::default();
    rig.env.insert("TOKEN", forge.token());
    let keys = format!(
        r#"repo = "{}"
        repo_token_source = "TOKEN"
        publish = "pull-request"
        forge = {{ kind = "github", senders = ["{MAINTAINER}"], poll = "{poll}" }}
        {keys}"#,
        forge.repo_url()
    );
    rig.profile("dev", Image::Busybox, &keys).start();
    (forge, rig)
}

/// Returns the session that `script` has run in, once any push is over.
fn follow_up(rig: &Rig, task: &str, script: &str) -> Session {
    rig.cli(&["say", task, script]).exits(0);
    rig.wait(task).ended("success")
}

fn changed_files(rig: &Rig, task: &str) -> Vec<String> {
    let patch = rig.cli(&["diff", task]).text();
    patch.lines().filter_map(|line| line.strip_prefix("+++ b/")).map(Into::into).collect()
}

#[test]
fn follow_ups_add_to_what_a_person_has_pushed_and_resolve_the_bases_conflicts() {
    let (forge, rig) = start("1h", COMMAND);
    let first = rig.run(
        r#"echo ours > README; printf '# Greet\r\n\r\nFixes #7 with %s\r\n' $KEY > .runa/summary.md"#,
    );
    let (task, branch) = (&first.id, format!("agentd/dev/{}", first.id));
    let proposal = json!({ "title": "Greet", "summary": "Fixes #7 with [masked:KEY]" });
    assert_eq!(first.json["proposal"], proposal);
    assert_eq!(first.json["verified_by"], json!(["test", "-e", "README"]));
    let commit = forge.clone.git(&format!("log -1 --format='%an %ce %B' origin/{branch}"));
    assert!(commit.starts_with("Site Bot bot@example.com Greet\n\n"), "{commit}");
    assert!(commit.contains("[masked:KEY]") && !commit.contains("Fixes #7"), "{commit}");

    let idle = follow_up(&rig, task, "true");
    assert!(idle.json["proposal"].is_null());
    assert_eq!(idle.json["changes"]["refs"][0]["commit"], forge.clone.head(&branch));

    let theirs = forge.clone.push(&branch, "theirs", "theirs\n");
    forge.clone.push("main", "other", "base\n");
    let base = forge.clone.push("main", "README", "base\n");
    let unresolved = follow_up(&rig, task, "cat $AGENTD_WAKE");
    assert!(unresolved.output().contains("Merging origin/main left conflicts in:\n- README\n"));
    assert_eq!(unresolved.json["publication"]["status"], "withheld");
    assert_eq!(forge.clone.head(&branch), theirs);

    follow_up(&rig, task, "echo both > README");
    assert_eq!(forge.clone.git(&format!("rev-list {theirs} {base} --not origin/{branch}")), "");
    assert_eq!(forge.clone.read(&branch, "README"), "both");
    assert_eq!(changed_files(&rig, task), ["README", "theirs"]);

    let head = forge.clone.head(&branch);
    let leaking = follow_up(&rig, task, "echo $KEY > key");
    assert_eq!(leaking.json["changes"]["credentials_found"], json!(["KEY"]));
    assert_eq!(forge.clone.head(&branch), head);
}

#[test]
fn after_a_merge_the_task_and_its_follower_start_from_the_base() {
    let (forge, rig) = start("1s", COMMAND);
    let task = rig.run("echo ours > ours; touch .runa/notes").id;
    forge.merge(forge.pulls()[0].number);
    let base = forge.clone.push("main", "ours", "changed since\n");
    until("the task to be done", || {
        rig.cli(&["tasks", "--all", "--json"]).json()[0]["state"] == "done"
    });
    assert_eq!(changed_files(&rig, &task), ["ours"]);

    let follower = rig.session(&["run", "dev", "--after", &task, "--request", "cat ours"]);
    let woken = follow_up(&rig, &task, "test -e .runa/notes; cat ours");

    for session in [follower.ended("success"), woken] {
        assert_eq!(session.output(), "changed since\n");
        assert_eq!(session.json["commit"], base);
        assert_eq!(session.json["changes"]["refs"], json!([]));
        assert!(session.json["merged"].is_null());
    }
}

#[test]
fn the_built_in_agent_hears_of_a_conflict_in_its_conversation() {
    let script = |request: &Value| {
        let heard = request["messages"].to_string();
        let goes_on = heard.contains("becomes a pull request") && heard.contains("I did it.");
        if goes_on && heard.contains("left conflicts in") && !heard.contains("echo both") {
            Turn::bash("echo both > README")
        } else if heard.contains("echo ours") {
            Turn::end("success", "I did it.")
        } else {
            Turn::bash("echo ours > README")
        }
    };
    let server = Server::start(model(script), None);
    let agent = format!(
        "network.mode = 'allowlist'\n[profiles.agent]\nbase_url = 'http://localhost:{}/v1'\nmodel = 'm'",
        server.port
    );
    let (forge, rig) = start("1s", &agent);
    let branch = format!("agentd/dev/{}", rig.run("Greet").id);

    let base = forge.clone.push("main", "README", "base\n");

    until("the resolution", || forge.clone.read(&branch, "README") == "both");
    let subjects =
        forge.clone.git(&format!("log --topo-order --format=%s {base}..origin/{branch}"));
    assert_eq!(subjects, "Resolve the conflicts\nMerge branch 'main', with conflicts\nGreet");
}

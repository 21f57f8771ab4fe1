//! From the installed package to a mailbox and a pull request, with real systemd, Gitea and mailpit.
//! `scripts/test-services` runs this in the namespaces of `scripts/with-systemd`.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use agentd_core::forge::Kind;
use agentd_testkit::forges::{MAINTAINER, TestForge};
use agentd_testkit::{Image, Output, Process, Rig, eventually, free_port, http, until};
use serde_json::{Value, json};

fn serve(rig: &Rig, script: &str, port: u16) -> Process {
    let process = Process::spawn(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(&rig.dir)
            .stdout(Stdio::null())
            .stderr(Stdio::null()),
    );
    until(script, || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

#[test]
fn a_scheduled_failure_reaches_a_mailbox_and_a_success_a_pull_request() {
    let programs =
        std::env::var("AGENTD_TEST_SERVICES").expect("scripts/test-services runs this test");
    let rig = Rig::default();
    let agentd = |words: &[&str]| {
        Output::of(Command::new("/usr/bin/agentd").current_dir(&rig.dir).args(words))
    };
    agentd(&["demo"]).exits(0).says("all is intact");
    let has_manual_and_completions = "
        test -s /usr/share/man/man1/agentd-run.1.gz
        test -s /usr/share/bash-completion/completions/agentd";
    rig.sh(has_manual_and_completions).exits(0);

    let forge = TestForge::start(Kind::Gitea);
    let smtp = free_port();
    let web = free_port();
    let mailpit = format!(
        "exec {programs}/mailpit --disable-version-check --smtp-disable-rdns \
         --smtp 127.0.0.1:{smtp} --listen 127.0.0.1:{web}"
    );
    let _mailpit = serve(&rig, &mailpit, web);

    agentd(&["init", "codex"]).exits(0);
    let folder = std::env::home_dir().unwrap().join(".config/agentd");
    let profile = |name: &str, script: &str| {
        format!(
            r#"[[profiles]]
            name = "{name}"
            base_image = "{}"
            command = ["sh", "-c", "{script}"]
            repo = "{}"
            repo_token_source = "REPO_TOKEN"
            publish = "pull-request"
            forge = {{ kind = "gitea", senders = ["{MAINTAINER}"] }}
            "#,
            Image::Busybox.name(),
            forge.repo_url()
        )
    };
    let notify = format!(
        r#"[[notify]]
        email = {{ to = "me@agentd.invalid", smtp = "smtp://127.0.0.1:{smtp}" }}
        "#
    );
    fs::write(folder.join("credentials.env"), format!("REPO_TOKEN={}\n", forge.token())).unwrap();
    let config = profile("asking", "agentd ask Ready") + &notify;
    fs::write(folder.join("agentd.toml"), &config).unwrap();
    agentd(&["service", "install"]).exits(0);

    let property = |name: &str| {
        rig.sh(&format!("systemctl --user show agentd --value --property {name}")).text()
    };
    assert_eq!(property("ActiveState"), "active");
    assert_eq!(property("UnitFileState"), "enabled");
    assert_eq!(rig.sh("systemctl --user is-active podman.socket").text(), "active");
    until("the watchdog to be fed", || property("WatchdogTimestampMonotonic") != "0");

    let asking = agentd(&["run", "asking", "--detach"]).text();
    let pid = property("MainPID");
    until("the question", || agentd(&["ps"]).stdout.contains("asks: Ready"));
    rig.sh("timeout 20 systemctl --user restart agentd").exits(0);

    assert_ne!(property("MainPID"), pid);
    assert_eq!(property("Result"), "success");

    agentd(&["say", &asking, "Go"]).exits(0);
    agentd(&["wait", &asking]).exits(0);

    let scheduled =
        [profile("good", "echo mended > fix"), profile("bad", "agentd tell Stuck; exit 5")]
            .map(|profile| profile + "schedule = \"* * * * *\"\n");
    fs::write(folder.join("agentd.toml"), config + &scheduled.concat()).unwrap();
    rig.sh("systemctl --user reload agentd").exits(0);

    let pull = eventually("a pull request", || forge.pulls().pop());
    assert!(pull.branch.starts_with("agentd/good/"));
    assert_eq!(forge.clone.read(&pull.branch, "fix"), "mended");

    let get = |url: String| http(&format!("GET {url}"), &[], "").is(200).json();
    let mailbox = format!("http://127.0.0.1:{web}/api/v1");
    let mails: Vec<Value> = eventually("two mails", || {
        let found = get(format!("{mailbox}/search?query=subject:bad"));
        let mails = found["messages"].as_array().unwrap();
        (mails.len() == 2).then(|| mails.clone())
    });
    let thread_of = |mail: &Value| {
        let id = mail["ID"].as_str().unwrap();
        get(format!("{mailbox}/message/{id}/headers"))["References"].take()
    };
    assert!(thread_of(&mails[0]).is_array());
    assert_eq!(thread_of(&mails[0]), thread_of(&mails[1]));
    let mut snippets = mails.iter().filter_map(|mail| mail["Snippet"].as_str());
    assert!(
        snippets.any(|text| text.contains("work_failed") && text.contains("Seal: ")),
        "{mails:#?}"
    );

    agentd(&["pause"]).exits(0);
    until("the sessions to end", || agentd(&["ps", "--json"]).text() == "[]");
    agentd(&["audit", "verify"]).exits(0);
}

#[test]
fn giteas_own_deliveries_start_one_run_for_a_labelled_issue_and_none_for_the_push_of_its_work() {
    let mut rig = Rig::default();
    let port = free_port();
    let (forge, api) = TestForge::gitea();
    let (repo, token) = (forge.repo_url(), forge.token());
    let profile = |filters: &str| {
        format!(
            r#"repo = "{repo}"
            repo_token_source = "TOKEN"
            publish = "branch"
            request = 'cp /agentd/input/event.json .'
            [profiles.webhook]
            secret_source = "SECRET"
            {filters}"#
        )
    };
    let on_issues = r#"
        senders = ["maintainer"]
        events = ["issues"]
        actions = ["opened"]
        labels = ["agent"]
        work_unit = "issue.number""#;
    let on_pushes = r#"
        senders = ["*"]
        events = ["push"]"#;
    rig.profile("dev", Image::Busybox, &profile(on_issues));
    rig.profile("pushes", Image::Busybox, &profile(on_pushes));
    rig.daemon_keys.insert("listen", format!("127.0.0.1:{port}").into());
    rig.env.extend([("TOKEN", token), ("SECRET", "the-hooks-secret".into())]);
    rig.start();

    let post = |path: &str, body: Value| {
        api.call(MAINTAINER, &format!("POST repos/maintainer/site/{path}"), body)
    };
    for (profile, kind, secret) in [
        ("dev", "json", "the-hooks-secret"),
        ("dev", "json", "wrong"),
        ("pushes", "form", "the-hooks-secret"),
    ] {
        let url = format!("http://127.0.0.1:{port}/hooks/{profile}");
        let config = json!({ "url": url, "content_type": kind, "secret": secret });
        let events = ["issues", "push"];
        post(
            "hooks",
            json!({ "type": "gitea", "active": true, "events": events, "config": config }),
        );
    }

    let label = api.label_id("site", "agent");
    post("issues", json!({ "title": "Not for the agent" }));
    post("issues", json!({ "title": "For the agent", "labels": [label] }));

    until("the push to be ignored by both", || {
        rig.log().matches("a branch of agentd's own").count() == 2
    });
    let session = rig.wait("last").ended("success");

    assert_eq!(rig.sessions().len(), 1);
    assert_eq!(session.json["work_unit"], "2");
    assert!(session.read("agentd/changes.patch").contains("For the agent"));

    post("contents/new", json!({ "content": "bmV3" }));
    until("a run for the push", || rig.sessions().len() == 2);
    assert_eq!(rig.wait("last").ended("success").json["profile"], "pushes");
}

#[test]
fn the_documented_webhook_runs_once_for_each_time_that_its_label_is_added_on_gitea() {
    let mut rig = Rig::default();
    let port = free_port();
    let (forge, api) = TestForge::gitea();
    let (repo, token) = (forge.repo_url(), forge.token());
    let guide = fs::read_to_string(agentd_testkit::project().join("docs/web.md")).unwrap();
    let example = guide.split("[profiles.webhook]").nth(1).unwrap().split("```").next().unwrap();
    let profile = format!(
        r#"repo = "{repo}"
        repo_token_source = "TOKEN"
        request = "true"
        [profiles.webhook]{}"#,
        example.replace("my-login", MAINTAINER)
    );
    rig.profile("dev", Image::Busybox, &profile);
    rig.daemon_keys.insert("listen", format!("127.0.0.1:{port}").into());
    rig.env.extend([("TOKEN", token), ("HOOK_SECRET", "the-hooks-secret".into())]);
    rig.start();

    let call = |request: &str, body: Value| api.call(MAINTAINER, request, body);
    let set_up = |repository: &str| {
        let url = format!("http://127.0.0.1:{port}/hooks/dev");
        let config = json!({ "url": url, "content_type": "json", "secret": "the-hooks-secret" });
        let hook =
            json!({ "type": "gitea", "active": true, "events": ["issues"], "config": config });
        call(&format!("POST repos/maintainer/{repository}/hooks"), hook);
        ["agent", "bug", "docs"].map(|name| api.label_id(repository, name))
    };
    let ignored = |reason: &str, times: usize| {
        until(reason, || rig.log().matches(reason).count() >= times);
    };
    let has_runs = |number: usize| {
        until("the runs", || rig.sessions().len() >= number);
        assert_eq!(rig.sessions().len(), number);
    };
    let [agent, bug, docs] = set_up("site");
    let issue = "repos/maintainer/site/issues/1";
    let add = |label: &Value| call(&format!("POST {issue}/labels"), json!({ "labels": [label] }));
    let remove = |label: &Value| call(&format!("DELETE {issue}/labels/{label}"), json!({}));

    call("POST repos/maintainer/site/issues", json!({ "title": "A task" }));
    add(&bug);
    ignored("have none of", 1);
    ignored("added none", 1);
    add(&agent);
    has_runs(1);
    assert_eq!(rig.wait("last").ended("success").json["work_unit"], "1");

    add(&docs);
    remove(&bug);
    remove(&agent);
    ignored("added none", 2);
    has_runs(1);

    // The payload of a replacement lists no labels, so only the timeline can tell.
    call(&format!("PUT {issue}/labels"), json!({ "labels": [agent] }));
    has_runs(2);

    call(
        "POST repos/maintainer/site/issues",
        json!({ "title": "Another task", "labels": [agent] }),
    );
    has_runs(3);

    call(&format!("PATCH {issue}"), json!({ "state": "closed" }));
    remove(&agent);
    add(&agent);
    ignored("closed issue", 2);

    call("POST user/repos", json!({ "name": "other" }));
    let [agent, ..] = set_up("other");
    call("POST repos/maintainer/other/issues", json!({ "title": "Not ours", "labels": [agent] }));
    ignored("another repository, maintainer/other", 2);
    has_runs(3);
    assert!(!rig.log().contains("webhook.no_timeline"));
}

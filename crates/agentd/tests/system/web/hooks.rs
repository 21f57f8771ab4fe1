//! Deliveries as GitHub and GitLab make them. `tests/services.rs` has a real Gitea's.

use agentd_testkit::{Image, Reply, Server, Signal};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::{HOOK_SECRET, Site};

fn site(more: &str) -> Site {
    let script = "echo $AGENTD_WORK_UNIT; cat /agentd/input/event.json; echo ${HOOK_SECRET:-0}";
    let profile = format!(
        r#"request = '{script}'
        {more}
        [profiles.webhook]
        secret_source = "HOOK_SECRET"
        senders = ["me"]
        work_unit = "issue.number""#
    );
    Site::with(Image::Busybox, &profile)
}

fn issue(sender: &str) -> Value {
    json!({ "action": "opened", "sender": { "login": sender }, "issue": { "number": 7 } })
}

fn deliver(site: &Site, event: &str, id: &str, body: &str, secret: &str) -> Reply {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body);
    let headers = [
        format!("X-Hub-Signature-256: sha256={}", hex::encode(mac.finalize().into_bytes())),
        format!("X-GitHub-Event: {event}"),
        format!("X-GitHub-Delivery: {id}"),
        "Host: any-name.test".into(),
    ];
    site.send("POST /hooks/dev", &headers.each_ref().map(String::as_str), body)
}

#[test]
fn a_delivery_runs_once_with_its_body_even_across_a_kill() {
    let mut site = site("");
    let body = issue("me").to_string();
    let id = deliver(&site, "issues", "1", &body, HOOK_SECRET).is(202).json()["session_id"].take();
    site.rig.end(Signal::SIGKILL);
    let session = site.rig.start().wait(id.as_str().unwrap()).ended("success");

    assert_eq!(session.output(), format!("7\n{body}0\n"));
    assert_eq!(session.json["trigger"], "webhook");
    assert_eq!(deliver(&site, "issues", "1", &body, HOOK_SECRET).is(202).json()["session_id"], id);
    assert_eq!(site.rig.sessions().len(), 1);

    let gitlab =
        json!({ "object_kind": "note", "user": { "username": "me" }, "issue": { "number": 8 } });
    site.send("POST /hooks/dev", &[&format!("X-Gitlab-Token: {HOOK_SECRET}")], &gitlab.to_string())
        .is(202);
    assert_eq!(site.rig.wait("last").ended("success").json["work_unit"], "8");
    assert_eq!(site.rig.files_with(HOOK_SECRET), "");
}

#[test]
fn nothing_else_starts_a_run() {
    let site = site("");
    let body = issue("me").to_string();
    deliver(&site, "issues", "1", &body, "another secret").is(401);
    site.call("POST /hooks/dev", &body).is(401);
    site.send("POST /hooks/other", &[], &body).is(404);
    deliver(&site, "issues", "2", "[", HOOK_SECRET).is(400);
    site.send("POST /hooks/dev", &["X-Gitlab-Token: any", "Content-Length: 26214401"], "{").is(413);
    let mut own = issue("me");
    own["ref"] = json!("refs/heads/agentd/dev/1");

    for (event, payload, why) in [
        ("ping", issue("me"), "ping"),
        ("issues", issue("stranger"), "senders"),
        ("push", own, "own"),
    ] {
        assert!(
            deliver(&site, event, "3", &payload.to_string(), HOOK_SECRET)
                .is(200)
                .body
                .contains(why)
        );
    }

    site.rig.cli(&["pause", "dev"]).exits(0);
    deliver(&site, "issues", "4", &body, HOOK_SECRET).is(200);
    site.rig.cli(&["ps", "--skipped"]).says("the profile is paused");
    assert_eq!(site.rig.sessions().len(), 0);

    site.rig.cli(&["unpause"]).exits(0);
    deliver(&site, "issues", "4", &body, HOOK_SECRET).is(202);
    site.rig.wait("last").ended("success");
}

#[test]
fn past_its_rate_a_hook_is_refused_but_a_redelivery_is_still_answered() {
    let site = site("max_sessions = 1");
    let body = issue("me").to_string();
    site.rig.paused("dev", "pause");

    let status = |id: usize| deliver(&site, "issues", &id.to_string(), &body, HOOK_SECRET).status;
    assert_eq!((0..60).map(status).collect::<Vec<_>>(), [202; 60]);
    assert_eq!(status(60), 429);
    assert_eq!(status(0), 202);
}

/// A profile with the filters of the example in `docs/web.md`, for the repository `owner/site`.
fn labelling_site() -> Site {
    let profile = r#"request = "true"
        [profiles.webhook]
        secret_source = "HOOK_SECRET"
        senders = ["me"]
        events = ["issues"]
        actions = ["labeled"]
        labels = ["agent"]
        work_unit = "issue.number""#;
    Site::with(Image::Busybox, profile)
}

#[test]
fn gitlabs_signing_token_is_accepted_and_the_example_fires_there() {
    let site = labelling_site();
    let body = json!({
        "object_kind": "issue", "user": { "username": "me" },
        "object_attributes": { "action": "update", "state": "opened", "iid": 9 },
        "changes": { "labels": { "previous": [], "current": [{ "title": "agent" }] } },
    })
    .to_string();
    let deliver = |key: &str, age_seconds: i64| {
        let time = chrono::Utc::now().timestamp() - age_seconds;
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap();
        let signature = mac.chain_update(format!("id-1.{time}.{body}")).finalize().into_bytes();
        std::fs::write(site.rig.dir.join("signature"), signature).unwrap();
        let headers = [
            "webhook-id: id-1".to_owned(),
            format!("webhook-timestamp: {time}"),
            format!("webhook-signature: v1,{}", site.rig.sh("base64 signature").text()),
        ];
        site.send("POST /hooks/dev", &headers.each_ref().map(String::as_str), &body)
    };
    let key = "a-secret-of-the-hook";

    let started = deliver(key, 0).is(202).json();
    assert_eq!(site.rig.wait("last").ended("success").json["work_unit"], "9");
    assert_eq!(deliver(key, 60).is(202).json(), started);
    assert!(deliver(key, 3600).is(401).body.contains("clocks"));
    deliver("another key", 0).is(401);
}

#[test]
fn without_a_timeline_giteas_labels_are_compared_with_the_last_ones_across_restarts() {
    let mut site = labelling_site();
    let deliver = |site: &Site, serial: u32, state: &str, labels: &[&str]| {
        let labels: Value = labels.iter().map(|name| json!({ "name": name })).collect();
        let body = json!({
            "action": "label_updated", "sender": { "login": "me" }, "serial": serial,
            "issue": { "number": 7, "state": state, "labels": labels },
        });
        let headers = ["X-Gitea-Event: issues", &format!("X-Gitlab-Token: {HOOK_SECRET}")];
        site.send("POST /hooks/dev", &headers, &body.to_string())
    };

    site.rig.cli(&["pause"]).exits(0);
    assert!(deliver(&site, 1, "open", &["agent"]).is(200).body.contains("paused"));
    site.rig.cli(&["unpause"]).exits(0);
    deliver(&site, 1, "open", &["agent"]).is(202);
    site.rig.wait("last").ended("success");

    site.rig.end(Signal::SIGTERM);
    site.rig.start();
    assert!(deliver(&site, 2, "open", &["agent", "bug"]).is(200).body.contains("added none"));

    deliver(&site, 3, "open", &["bug"]).is(200);
    deliver(&site, 4, "open", &["agent", "bug"]).is(202);
    deliver(&site, 5, "closed", &[]).is(200);
    assert!(deliver(&site, 6, "closed", &["agent"]).is(200).body.contains("closed"));
    assert_eq!(site.rig.sessions().len(), 2);
}

#[test]
fn another_repositorys_event_and_a_deletion_are_ignored_with_the_reason() {
    let forge = Server::start(axum::Router::new(), None);
    let site = site(&format!("repo = \"http://127.0.0.1:{}/owner/site.git\"", forge.port));
    let push = |repository: &str, after: &str| {
        let mut payload = issue("me");
        payload["repository"] = json!({ "full_name": repository });
        payload["after"] = json!(after.repeat(40));
        deliver(&site, "push", "1", &payload.to_string(), HOOK_SECRET)
    };

    assert!(push("owner/other", "1").is(200).body.contains("another repository, owner/other"));
    assert!(push("owner/site", "0").is(200).body.contains("deletes a branch"));
    assert_eq!(site.rig.sessions().len(), 0);
    push("owner/site", "1").is(202);
}

//! Deliveries as GitHub and GitLab make them. `tests/services.rs` has a real Gitea's.

use agentd_testkit::{Image, Reply, Signal};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::{HOOK_SECRET, Site};

fn site(more: &str) -> Site {
    let profile = format!(
        "request = 'echo $AGENTD_WORK_UNIT; cat /agentd/input/event.json; echo ${{HOOK_SECRET:-0}}'\n{more}\n\
         webhook = {{ secret_source = \"HOOK_SECRET\", senders = [\"me\"], work_unit = \"issue.number\" }}"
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
    let (mut site, body) = (site(""), issue("me").to_string());
    let id = deliver(&site, "issues", "1", &body, HOOK_SECRET).is(202).json()["session_id"].take();
    site.rig.end(Signal::SIGKILL);
    let session = site.rig.start().wait(id.as_str().unwrap()).ended("success");
    assert_eq!(
        (session.output(), &session.json["trigger"]),
        (format!("7\n{body}0\n"), &json!("webhook"))
    );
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
    let (site, body) = (site(""), issue("me").to_string());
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
    let (site, body) = (site("max_sessions = 1"), issue("me").to_string());
    site.rig.paused("dev", "pause");
    let status = |id: usize| deliver(&site, "issues", &id.to_string(), &body, HOOK_SECRET).status;
    assert_eq!((0..60).map(status).collect::<Vec<_>>(), [202; 60]);
    assert_eq!([status(60), status(0)], [429, 202]);
}

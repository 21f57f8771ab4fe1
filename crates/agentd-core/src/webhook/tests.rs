use proptest::prelude::*;
use serde_json::{Value, json};

use super::filter::BRANCH;
use super::*;
use crate::repo::RepoUrl;

/// The example in GitHub's "Validating webhook deliveries".
const SECRET: &str = "It's a Secret to Everybody";
const SIGNATURE: &str = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

/// The first second of 2030.
const NOW_SECONDS: i64 = 1_893_456_000;

fn at(seconds: i64) -> crate::units::Timestamp {
    chrono::DateTime::from_timestamp(seconds, 0).unwrap().into()
}

pub(super) fn repo(address: &str) -> RepoUrl {
    address.to_owned().try_into().unwrap()
}

pub(super) fn site() -> RepoUrl {
    repo("https://forge.test/owner/site.git")
}

fn check(headers: &[(&str, &str)], body: &str) -> Result<Delivery, Fault> {
    let header = |name: &str| headers.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
    Delivery::check(header, body.as_bytes(), SECRET, at(NOW_SECONDS))
}

pub(super) fn trusted(headers: &[(&str, &str)], body: &str) -> Delivery {
    check(&[headers, &[("x-gitlab-token", SECRET)]].concat(), body).unwrap()
}

pub(super) fn open_hook() -> Webhook {
    Webhook {
        secret_source: "S".parse().unwrap(),
        senders: vec!["*".into()],
        repositories: vec![],
        events: vec![],
        actions: vec![],
        labels: vec![],
        work_unit: None,
    }
}

#[test]
fn each_forges_proof_is_checked_before_the_body_is_read() {
    let hub = format!("sha256={SIGNATURE}");
    for proof in [
        ("x-hub-signature-256", &hub[..]),
        ("x-gitea-signature", SIGNATURE),
        ("x-gitlab-token", SECRET),
    ] {
        assert_eq!(check(&[proof], "Hello, World!").unwrap_err(), Fault::NotJson);
        for wrong in ["", "sha256=", &proof.1[1..]] {
            assert_eq!(check(&[(proof.0, wrong)], "{}").unwrap_err(), Fault::NotSigned);
        }
    }
    assert_eq!(check(&[("x-hub-signature-256", &hub)], "{}").unwrap_err(), Fault::NotSigned);
    assert_eq!(check(&[], "{}").unwrap_err(), Fault::NotSigned);
}

#[test]
fn a_standard_signature_covers_the_id_the_time_and_the_body_and_lasts_five_minutes() {
    // Made with the specification's own library, standardwebhooks.
    let secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
    let signatures = "v1,b3RoZXI= v1,u5dZ/3FULpdw14cePx1hSU+3Q5L4bL0skc3KCanyvuw=";
    let fault = |id, time, body: &str, seconds_later: i64| {
        let header = |name: &str| match name {
            "webhook-id" => Some(id),
            "webhook-timestamp" => Some(time),
            "webhook-signature" => Some(signatures),
            _ => None,
        };
        Delivery::check(header, body.as_bytes(), secret, at(NOW_SECONDS + seconds_later)).err()
    };

    assert_eq!(fault("msg-1", "1893456000", "{}", 300), None);
    assert_eq!(fault("msg-1", "1893456000", "{}", 301), Some(Fault::Stale));
    assert_eq!(fault("msg-1", "1893456000", "{}", -301), Some(Fault::Stale));
    assert_eq!(fault("msg-2", "1893456000", "{}", 0), Some(Fault::NotSigned));
    assert_eq!(fault("msg-1", "1893456001", "{}", 0), Some(Fault::NotSigned));
    assert_eq!(fault("msg-1", "1893456000", "{ }", 0), Some(Fault::NotSigned));
}

#[test]
fn a_form_may_be_signed_as_a_whole_or_by_its_json() {
    use hmac::{KeyInit, Mac};
    let signed = |text: &str, body: &str| {
        let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
        let signature = hex::encode(mac.chain_update(text).finalize().into_bytes());
        check(&[("x-hub-signature-256", &signature)], body).map(|delivery| delivery.json)
    };
    let (form, json) = ("payload=%7B%22a%22%3A+1%7D", r#"{"a": 1}"#);
    assert_eq!([signed(form, form), signed(json, form)], [Ok(json.into()), Ok(json.into())]);
    assert_eq!(signed(json, &form.replace('1', "2")), Err(Fault::NotSigned));
}

#[test]
fn a_redelivery_gets_the_same_id_and_nothing_else_does() {
    let id = |profile: &str, headers: &[(&str, &str)], body| {
        trusted(headers, body).session_id(&profile.parse().unwrap())
    };
    let github = |number| [("x-github-delivery", number)];
    let gitea = |number| [("x-github-delivery", number), ("x-gitea-event", "push")];
    assert_eq!(id("a", &github("1"), "{}"), id("a", &github("1"), "{}"));
    assert_ne!(id("a", &github("1"), "{}"), id("a", &github("2"), "{}"));
    assert_ne!(id("a", &github("1"), "{}"), id("b", &github("1"), "{}"));
    assert_eq!(id("a", &gitea("1"), "{}"), id("a", &gitea("2"), "{}"));
    assert_eq!(id("a", &gitea("1"), "{}"), id("a", &gitea("1"), "other=1&payload=%7B%7D"));
    assert_ne!(id("a", &gitea("1"), "{}"), id("a", &gitea("1"), "{ }"));
}

#[test]
fn filters_read_each_forges_payload() {
    let words = |words: &[&str]| words.iter().map(ToString::to_string).collect();
    let hook = Webhook {
        senders: words(&["Me"]),
        events: words(&["issues", "issue"]),
        actions: words(&["opened", "labeled", "open"]),
        labels: words(&["agent"]),
        work_unit: Some("issue.number".into()),
        ..open_hook()
    };
    let github = json!({ "sender": { "login": "me" }, "action": "opened", "issue": { "number": 7, "labels": [{ "name": "Agent" }] } });
    let judge = |change: fn(&mut Value)| {
        let mut payload = github.clone();
        change(&mut payload);
        hook.judge(&trusted(&[("x-github-event", "issues")], &payload.to_string()), &site())
    };
    assert_eq!(judge(|_| {}), Ok(Some("7".into())));
    assert!(
        judge(|payload| payload["sender"]["login"] = json!("stranger"))
            .unwrap_err()
            .contains("senders")
    );
    assert!(judge(|payload| payload["sender"] = Value::Null).unwrap_err().contains("senders"));
    assert!(judge(|payload| payload["action"] = json!("closed")).unwrap_err().contains("actions"));
    assert!(
        judge(|payload| payload["issue"]["number"] = json!({}))
            .unwrap_err()
            .contains("issue.number")
    );
    let other_label = |payload: &mut Value| {
        (payload["action"], payload["label"]) = (json!("labeled"), json!({ "name": "bug" }))
    };
    assert!(judge(other_label).unwrap_err().contains("labels"));

    let gitlab = json!({
        "object_kind": "issue", "user": { "username": "me" }, "labels": [{ "title": "agent" }],
        "object_attributes": { "action": "open", "iid": 9 },
    });
    let hook = Webhook { work_unit: Some("object_attributes.iid".into()), ..hook.clone() };
    assert_eq!(hook.judge(&trusted(&[], &gitlab.to_string()), &site()), Ok(Some("9".into())));
    assert!(open_hook().judge(&trusted(&[("x-github-event", "ping")], "{}"), &site()).is_err());
}

pub(super) fn event(name: &str, payload: Value) -> Delivery {
    trusted(&[("x-github-event", name)], &payload.to_string())
}

#[test]
fn only_the_added_label_counts_on_each_forge() {
    let hook = Webhook { labels: vec!["agent".into()], ..open_hook() };
    let (agent, bug) = (json!({ "name": "agent" }), json!({ "name": "bug" }));
    let runs = |mut payload: Value| {
        payload["issue"] = json!({ "labels": [agent, bug] });
        hook.judge(&event("issues", payload), &site()).is_ok()
    };
    let gitea = |added: &Value| json!({ "action": "label_updated", "changes": { "added_labels": [added] } });
    let gitlab = |previous: &Value| json!({ "changes": { "labels": { "previous": [previous], "current": [agent, bug] } } });

    assert!(!runs(json!({ "action": "unlabeled", "label": bug })));
    assert!(!runs(gitea(&bug)));
    assert!(runs(gitea(&agent)));
    assert!(!runs(gitlab(&agent)));
    assert!(runs(gitlab(&bug)));
}

#[test]
fn a_test_push_and_a_status_of_our_own_commit_start_nothing() {
    let runs = |name, payload| open_hook().judge(&event(name, payload), &site()).is_ok();
    assert!(!runs("push", json!({ "before": "a", "after": "a" })));
    assert!(runs("push", json!({ "before": "a", "after": "b" })));
    let branches = json!([{ "name": "agentd/x", "commit": { "sha": "b" } }, { "name": "main", "commit": { "sha": "a" } }]);
    assert!(runs("status", json!({ "sha": "a", "branches": branches })));
    assert!(!runs("status", json!({ "sha": "b", "branches": branches })));
    assert!(!runs("status", json!({ "sha": "b" })));
}

#[test]
fn floods_loops_and_echoes_are_held_back_until_their_time_is_up() {
    let hook = Webhook { labels: vec!["agent".into()], ..open_hook() };
    let (mut pace, profile) = (Pace::default(), "dev".parse().unwrap());
    let mut admit = |name, action: &str, number: u32, time: &str| {
        let delivery = event(name, json!({ "action": action, "issue": { "number": number } }));
        pace.admit(
            (&profile, &hook),
            &delivery,
            serde_json::from_value(json!(format!("2030-01-{time}:00Z"))).unwrap(),
        )
    };
    assert_eq!(admit("issues", "labeled", 1, "01T00:00"), Ok(()));
    assert_eq!(admit("issues", "opened", 1, "01T00:00"), Err(Excess::Echo));
    for number in 2..=60 {
        admit("issues", "opened", number, "01T00:00").unwrap();
    }
    assert_eq!(admit("issues", "labeled", 2, "01T00:00"), Err(Excess::Echo));
    assert_eq!(admit("issues", "opened", 61, "01T00:00"), Err(Excess::Flood));
    assert_eq!(admit("issues", "labeled", 2, "01T00:01"), Ok(()));
    for hour in 1..=20 {
        admit("issue_comment", "created", 1, &format!("01T{hour:02}:00")).unwrap();
    }
    assert_eq!(admit("issue_comment", "created", 1, "01T21:00"), Err(Excess::Loop));
    assert_eq!(admit("issue_comment", "created", 2, "01T21:00"), Ok(()));
    assert_eq!(admit("issue_comment", "created", 1, "02T01:00"), Ok(()));
}

#[test]
fn a_label_that_is_added_again_right_after_the_opening_is_no_echo() {
    let hook = Webhook { labels: vec!["agent".into()], ..open_hook() };
    let (mut pace, profile) = (Pace::default(), "dev".parse().unwrap());
    let mut admit = |action: &str, delivery_id| {
        let headers = [("x-github-event", "issues"), ("x-github-delivery", delivery_id)];
        let payload = json!({ "action": action, "issue": { "number": 1 } });
        pace.admit((&profile, &hook), &trusted(&headers, &payload.to_string()), at(NOW_SECONDS))
    };

    assert_eq!(admit("opened", "first"), Ok(()));
    assert_eq!(admit("labeled", "second"), Err(Excess::Echo));
    assert_eq!(admit("labeled", "second"), Err(Excess::Echo));
    assert_eq!(admit("labeled", "third"), Ok(()));
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn agentds_own_branches_never_start_a_run(
        place in prop::sample::select(&BRANCH[..]),
        prefix in prop::sample::select(&["", "refs/heads/"][..]),
        name in "[a-z/-]{1,20}",
    ) {
        let judge = |branch: String| {
            let wrap = |inner: Value, key: &str| json!({ key: inner });
            let payload = place[1..].rsplit('/').fold(json!(branch), wrap);
            open_hook().judge(&trusted(&[], &payload.to_string()), &site())
        };
        let (own, other) = (judge(format!("{prefix}agentd/{name}")), judge(format!("{prefix}my-agentd/{name}")));
        prop_assert!(own.is_err() && other.is_ok());
    }
}

//! What each forge really sends, cut down to the fields that matter.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::tests::{event, open_hook, repo, site, trusted};
use super::*;

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

/// The example in `docs/web.md`.
fn example() -> Webhook {
    Webhook {
        senders: words(&["me"]),
        events: words(&["issues"]),
        actions: words(&["labeled"]),
        labels: words(&["agent"]),
        work_unit: Some("issue.number".into()),
        ..open_hook()
    }
}

fn gitlab(kind: &str, attributes: Value, changes: Value) -> Delivery {
    let payload = json!({
        "object_kind": kind, "user": { "username": "me" }, "labels": [{ "title": "agent" }],
        "project": { "path_with_namespace": "owner/site" },
        "object_attributes": attributes, "changes": changes,
    });
    trusted(&[], &payload.to_string())
}

fn gitea(action: &str, labels: &[&str]) -> Delivery {
    let labels: Value = labels.iter().map(|name| json!({ "name": name })).collect();
    let payload = json!({
        "action": action, "sender": { "login": "me" }, "repository": { "full_name": "owner/site" },
        "issue": { "number": 7, "labels": labels, "updated_at": "2030-01-01T02:00:30+02:00" },
    });
    trusted(&[("x-gitea-event", "issues")], &payload.to_string())
}

fn entry(id: u64, login: &str, label: &str, is_added: bool) -> TimelineEntry {
    let body = if is_added { "1" } else { "" };
    let entry =
        json!({ "id": id, "body": body, "user": { "login": login }, "label": { "name": label } });
    serde_json::from_value(entry).unwrap()
}

#[track_caller]
fn assert_ignored(hook: &Webhook, delivery: &Delivery, reason: &str) {
    let given = hook.judge(delivery, &site()).unwrap_err();
    assert!(given.contains(reason), "{given}");
}

#[test]
fn the_example_fires_on_gitlab_when_the_label_is_added_to_an_open_issue() {
    let issue = |action: &str, state: &str, changes: &Value| {
        gitlab("issue", json!({ "action": action, "state": state, "iid": 7 }), changes.clone())
    };
    let (agent, bug) = (json!({ "title": "agent" }), json!({ "title": "bug" }));
    let adds_ours = json!({ "labels": { "previous": [bug], "current": [agent] } });
    let adds_other = json!({ "labels": { "previous": [agent], "current": [agent, bug] } });
    let runs = Ok(Some("7".into()));

    assert_eq!(example().judge(&issue("update", "opened", &adds_ours), &site()), runs);
    assert_eq!(example().judge(&issue("open", "opened", &json!({})), &site()), runs);
    assert_ignored(&example(), &issue("update", "opened", &adds_other), "added none");
    assert_ignored(&example(), &issue("update", "opened", &json!({ "title": {} })), "actions");
    assert_ignored(&example(), &issue("update", "closed", &adds_ours), "closed");
}

#[test]
fn githubs_words_match_the_other_forges_events() {
    let matches = |delivery: &Delivery, event: &str, action: &str| {
        let hook = Webhook { events: words(&[event]), actions: words(&[action]), ..open_hook() };
        hook.judge(delivery, &site()).is_ok()
    };

    let new_commits =
        gitlab("merge_request", json!({ "action": "update", "oldrev": "a" }), json!({}));
    assert!(matches(&new_commits, "pull_request", "synchronize"));
    assert!(matches(&new_commits, "merge_request", "update"));
    assert!(!matches(&new_commits, "pull_request", "edited"));
    assert_eq!(new_commits.field("issue.number"), None);

    let on_commit = gitlab("note", json!({ "action": "create" }), json!({}));
    let mut on_request = gitlab("note", json!({ "action": "create" }), json!({}));
    on_request.payload["merge_request"] = json!({ "iid": 3 });
    assert!(matches(&on_request, "issue_comment", "created"));
    assert!(!matches(&on_commit, "issue_comment", "created"));
    assert_eq!(on_request.field("issue.number"), Some(&json!(3)));

    let pushed_to = event("pull_request", json!({ "action": "synchronized" }));
    assert!(matches(&pushed_to, "pull_request", "synchronize"));
    assert!(matches(&gitea("label_cleared", &["agent"]), "issues", "unlabeled"));
}

#[test]
fn a_label_counts_on_a_merged_pull_request_but_not_on_what_was_closed() {
    let hook = Webhook { labels: words(&["agent"]), ..open_hook() };
    let labelled = |subject: &str, state: Value| {
        event("any", json!({ "action": "labeled", "label": { "name": "agent" }, subject: state }))
    };

    assert_ignored(&hook, &labelled("issue", json!({ "state": "closed" })), "closed");
    let declined = labelled("pull_request", json!({ "state": "closed", "merged": false }));
    assert_ignored(&hook, &declined, "closed");
    let merged = labelled("pull_request", json!({ "state": "closed", "merged": true }));
    assert_eq!(hook.judge(&merged, &site()), Ok(None));
}

#[test]
fn giteas_timeline_says_whether_the_sender_has_just_added_our_label() {
    let run_for = |labels: &[&str], timeline: &[TimelineEntry]| {
        let mut delivery = gitea("label_updated", labels);
        delivery.read_timeline(&example().labels, timeline);
        example().judge(&delivery, &site()).ok()?;
        Some(delivery.session_id(&"dev".parse().unwrap()))
    };
    let added = || entry(1, "me", "Agent", true);
    let removed = || entry(2, "me", "agent", false);
    let other_added = || entry(3, "me", "bug", true);

    let first = run_for(&["agent"], &[added()]);
    assert!(first.is_some());
    assert_eq!(run_for(&["agent", "bug"], &[added(), other_added()]), first);
    // When all labels are replaced at once, the payload lists none.
    assert_eq!(run_for(&[], &[added()]), first);

    assert_eq!(run_for(&["agent", "bug"], &[other_added()]), None);
    assert_eq!(run_for(&["agent"], &[added(), removed()]), None);
    assert_eq!(run_for(&["agent"], &[entry(1, "stranger", "agent", true), other_added()]), None);

    let again = run_for(&["agent"], &[added(), removed(), entry(4, "me", "agent", true)]);
    assert!(again.is_some() && again != first);
}

#[test]
fn the_timeline_is_asked_of_the_profiles_own_forge() {
    let url = |address| gitea("label_updated", &[]).timeline_url(&repo(address)).map(String::from);
    let path = "api/v1/repos/owner/site/issues/7/timeline?since=2030-01-01T00%3A00%3A20Z";

    assert_eq!(url("https://me@a.test/owner/site.git"), Some(format!("https://a.test/{path}")));
    assert_eq!(url("http://a.test:3/git/owner/site/"), Some(format!("http://a.test:3/git/{path}")));
    assert_eq!(url("ssh://git@a.test/owner/site"), None);
    assert_eq!(url("git@a.test:owner/site"), None);
}

#[test]
fn only_the_profiles_repository_counts_unless_others_are_listed() {
    let other = event("push", json!({ "repository": { "full_name": "owner/tracker" } }));
    assert_ignored(&open_hook(), &other, "another repository, owner/tracker");
    assert!(open_hook().judge(&other, &repo("/srv/site")).is_ok());

    let listing = |names| Webhook { repositories: words(names), ..open_hook() };
    assert!(listing(&["*"]).judge(&other, &site()).is_ok());
    assert!(listing(&["Owner/Tracker"]).judge(&other, &site()).is_ok());
    assert!(listing(&["owner/site"]).judge(&other, &repo("/srv/site")).is_err());

    let project =
        json!({ "path_with_namespace": "a/b", "git_http_url": "https://x.test/git/a/b.git" });
    let in_folder = event("push", json!({ "project": project }));
    assert!(open_hook().judge(&in_folder, &repo("https://x.test/git/a/b")).is_ok());
    assert!(open_hook().judge(&in_folder, &repo("https://x.test/group/a/b")).is_err());
}

#[test]
fn a_deletion_starts_nothing_unless_the_profile_asks_for_that_event() {
    for (name, digits) in [("push", 40), ("push", 64), ("tag_push", 40)] {
        let push = event(name, json!({ "before": "a", "after": "0".repeat(digits) }));
        assert_ignored(&open_hook(), &push, "deletes");
    }
    let creation = event("push", json!({ "before": "0".repeat(40), "after": "a" }));
    assert_eq!(open_hook().judge(&creation, &site()), Ok(None));

    let deletion = event("delete", json!({ "ref": "feature" }));
    assert_ignored(&open_hook(), &deletion, "deletes");
    let asks = Webhook { events: words(&["delete"]), ..open_hook() };
    assert_eq!(asks.judge(&deletion, &site()), Ok(None));
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn every_form_of_address_matches_its_own_name_and_no_longer_one(
        start in prop::sample::select(&["https://a.test/", "ssh://git@a.test:2222/", "git@a.test:", "alias:"][..]),
        name in "[a-zA-Z]{1,8}(/[a-zA-Z][a-z_-]{0,8}){1,3}",
        end in prop::sample::select(&["", ".git", "/"][..]),
    ) {
        let own = repo(&format!("{start}{name}{end}"));
        let runs = |name: String| {
            let push = event("push", json!({ "repository": { "full_name": name } }));
            open_hook().judge(&push, &own).is_ok()
        };
        let (longer, nested) = (format!("{name}-docs"), format!("group/{name}"));
        prop_assert!(runs(name.to_uppercase()));
        prop_assert!(!runs(longer) && !runs(nested));
    }
}

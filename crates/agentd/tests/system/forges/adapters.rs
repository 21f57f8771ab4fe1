//! What only one forge does, and what a server in a forge's place may do.

use std::sync::{Arc, Mutex};

use agentd_core::forge::{CheckState, Edit, Kind, Subject};
use agentd_forge::{Error, Forge};
use agentd_testkit::Server;
use agentd_testkit::forges::{BOT, MAINTAINER, STRANGER, TestForge};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::contract::{BRANCH, PULL, ask, attempt, connect, connect_to, issue};

const TOKEN: &str = "the-forges-token";

#[test]
fn on_gitea_only_a_public_issue_is_proven_unedited_after_a_comment() {
    let (site, api) = TestForge::gitea();
    let [commented, edited] = ["a", "b"].map(|title| site.open_issue(STRANGER, title, "Text"));
    site.label(MAINTAINER, commented, "agent");
    site.label(MAINTAINER, edited, "agent");
    site.next_second();
    site.edit_text(STRANGER, edited, "Other");
    site.comment(STRANGER, Subject::Issue(commented), "Hello");
    site.comment(STRANGER, Subject::Issue(edited), "Hello");

    let forge = connect_to(&site);
    assert_eq!(issue(&*forge, commented).edits, [Edit { by: None }]);

    api.call(MAINTAINER, "PATCH repos/maintainer/site", json!({ "private": false }));
    assert_eq!(issue(&*forge, commented).edits, []);
    assert_eq!(issue(&*forge, edited).edits, [Edit { by: None }]);
}

#[test]
fn on_gitea_a_fork_a_new_base_and_a_new_name_do_not_mislead() {
    let (site, api) = TestForge::gitea();
    let forge = connect_to(&site);
    site.clone.push(BRANCH, "file", "one\n");
    site.clone.push("next", "other", "two\n");

    api.call(STRANGER, "POST repos/maintainer/site/forks", json!({}));
    site.open_pull(STRANGER, &format!("{STRANGER}:{BRANCH}"), "From a fork");
    assert_eq!(ask(forge.find_pull(BRANCH, "main")), None);

    let number = ask(forge.open_pull(&PULL)).number;
    let pull = format!("PATCH repos/maintainer/site/pulls/{number}");
    api.call(MAINTAINER, &pull, json!({ "base": "next" }));
    api.call(MAINTAINER, "PATCH repos/maintainer/site", json!({ "name": "renamed" }));

    let found = ask(forge.find_pull(BRANCH, "main")).unwrap();
    assert_eq!((found.number, &*found.base), (number, "next"));
    let id = ask(forge.add_comment(Subject::Pull(number), "Still here"));
    assert_eq!(ask(forge.comments(Subject::Pull(number)))[0].id, id);
}

#[test]
fn on_gitea_scopes_and_features_that_are_off_are_told() {
    let (site, api) = TestForge::gitea();
    let forge = connect_to(&site);
    let labels = api.call(MAINTAINER, "GET repos/maintainer/site/labels", Value::Null);
    let born_labelled = json!({ "title": "Title", "labels": [labels[0]["id"]] });
    api.call(MAINTAINER, "POST repos/maintainer/site/issues", born_labelled);
    assert_eq!(issue(&*forge, 1).labelling.unwrap().by, MAINTAINER);

    let scopes = json!({ "name": "narrow", "scopes": ["write:repository", "read:issue"] });
    let token = api.call(BOT, &format!("POST users/{BOT}/tokens"), scopes);
    let narrow = connect(Kind::Gitea, &site.repo_url(), token["sha1"].as_str().unwrap());
    let lacking = ask(narrow.repository()).missing_rights;
    assert_eq!(lacking, ["The token lacks the scope write:issue; make one that has it."]);
    let refused = attempt(narrow.add_comment(Subject::Issue(1), "Hello"));
    assert!(matches!(&refused, Err(Error::Refused(it)) if it.contains("write:issue")));

    let tracker = json!({ "enable_issue_dependencies": false });
    let settings = json!({ "has_issues": true, "internal_tracker": tracker });
    api.call(MAINTAINER, "PATCH repos/maintainer/site", settings);
    assert_eq!(ask(forge.blockers(1)), [""; 0]);

    api.call(MAINTAINER, "PATCH repos/maintainer/site", json!({ "has_issues": false }));
    assert!(matches!(attempt(forge.issue(1, "agent")), Err(Error::Refused(_))));
    assert!(!ask(forge.repository()).has_issues);
}

/// `answer` gets each request's path and query, without the start that names the repository `a/b`.
fn pretend(
    kind: Kind,
    answer: impl Fn(&str, &Request) -> Response + Clone + Send + Sync + 'static,
) -> (Server, Arc<dyn Forge>) {
    let routes = Router::new().fallback(async move |request: Request| {
        let target = request.uri().to_string();
        answer(target.rsplit("/repos/a/b").next().unwrap(), &request)
    });
    let server = Server::start(routes, None);
    let forge = connect(kind, &format!("http://127.0.0.1:{}/a/b", server.port), TOKEN);
    (server, forge)
}

fn an_issue(number: u64, repository: &str) -> Value {
    json!({
        "id": number, "number": number, "state": "open", "title": "Title", "body": null,
        "user": null, "labels": [{ "name": "agent" }], "updated_at": "2030-01-01T00:00:00Z",
        "html_url": format!("https://forge.invalid/{repository}/issues/{number}"),
    })
}

fn a_repository() -> Response {
    let repository = json!({
        "id": 1, "owner": { "login": "a" }, "html_url": "https://forge.invalid/a/b",
        "default_branch": "main", "private": true,
    });
    Json(repository).into_response()
}

#[test]
fn another_origin_never_gets_the_token() {
    let other = Server::start(Router::new().fallback(async || "The log"), None);
    let elsewhere = format!("http://127.0.0.1:{}/blob?signature=secret", other.port);
    let (home, forge) = pretend(Kind::GitHub, move |target, _| match target {
        "/labels?per_page=100" => {
            let link = [("link", format!("<{elsewhere}>; rel=\"next\""))];
            (link, Json(json!([]))).into_response()
        }
        "/labels?signature=secret" => Json(json!([{ "name": "agent" }])).into_response(),
        _ => Redirect::temporary(&elsewhere).into_response(),
    });

    assert!(ask(forge.has_label("agent")));
    let error = attempt(forge.pull(1)).unwrap_err().to_string();
    assert!(error.contains("gets no token") && !error.contains("secret"), "{error}");
    assert_eq!(other.requests(), [""; 0]);

    assert_eq!(ask(forge.log_end(1)).as_deref(), Some("The log"));
    let [asked] = &other.requests()[..] else { panic!("not one request") };
    assert!(!asked.contains("authorization"));
    assert!(home.requests().iter().all(|asked| asked.contains("authorization")));
}

#[test]
fn a_moved_issue_is_gone_and_one_behind_a_proxys_page_is_not() {
    let (_server, forge) = pretend(Kind::GitHub, |target, _| match target {
        "" => a_repository(),
        "/issues/1" => Redirect::permanent("/moved").into_response(),
        "/moved" => Json(an_issue(9, "a/b2")).into_response(),
        _ => (StatusCode::NOT_FOUND, Html("<h1>Not Found</h1>")).into_response(),
    });

    assert_eq!(ask(forge.issue(1, "agent")), None);
    assert!(matches!(attempt(forge.issue(2, "agent")), Err(Error::Away { .. })));
    assert!(matches!(attempt(forge.blockers(2)), Err(Error::Away { .. })));
}

#[test]
fn an_issue_that_leaves_a_list_while_it_is_read_hides_no_other() {
    let open = Arc::new(Mutex::new(vec![1, 2, 3, 4]));
    let (_server, forge) = pretend(Kind::GitHub, move |target, _| {
        if target.starts_with("/labels") {
            return Json(json!([])).into_response();
        }
        let mut open = open.lock().unwrap();
        let mut pages = open.chunks(2).map(|page| page.iter().map(|it| an_issue(*it, "a/b")));
        if target.ends_with("?page=2") {
            return Json(Value::from_iter(pages.nth(1).unwrap())).into_response();
        }
        let first = Json(Value::from_iter(pages.next().unwrap()));
        open.retain(|number| *number != 1);
        ([("link", "<?page=2>; rel=\"next\"")], first).into_response()
    });

    let listed = ask(forge.labelled(Some("agent"))).changed.into_iter().map(|it| it.subject);
    assert_eq!(Vec::from_iter(listed), [2, 3, 4].map(Subject::Issue));
}

#[test]
fn a_reply_that_has_not_changed_is_not_sent_again() {
    let (server, forge) = pretend(Kind::GitHub, |_, request| {
        if request.headers().get("if-none-match").is_some_and(|tag| tag == "\"one\"") {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        ([("etag", "\"one\"")], Json(json!({ "object": { "sha": "abc" } }))).into_response()
    });

    for _ in 0..3 {
        assert_eq!(ask(forge.head_of("main")).as_deref(), Some("abc"));
    }
    let is_conditional = server.requests().into_iter().map(|it| it.contains("if-none-match"));
    assert_eq!(Vec::from_iter(is_conditional), [false, true, true]);
}

/// Only a runner can make a job fail, so these replies are shaped after a real Gitea's.
#[test]
fn the_job_behind_a_failed_status_of_gitea_is_looked_up_once() {
    let (server, forge) = pretend(Kind::Gitea, |target, _| {
        let page = |rest: &str| format!("/a/b/actions/runs/1{rest}");
        let reply = match target.split('?').next().unwrap() {
            "/commits/abc/status" => json!({ "statuses": [
                { "id": 1, "context": "ci", "status": "failure", "target_url": page("/jobs/1") },
            ] }),
            "/actions/runs" => json!({ "workflow_runs": [{ "id": 20, "html_url": page("") }] }),
            "/actions/runs/20/jobs" => json!({ "jobs": [
                { "id": 30, "html_url": page("/jobs/0") },
                { "id": 31, "html_url": page("/jobs/1") },
            ] }),
            _ => Value::Null,
        };
        Json(reply).into_response()
    });

    for _ in 0..2 {
        let check = ask(forge.checks("abc")).remove(0);
        assert_eq!((check.state, check.job), (CheckState::Failed, Some(31)));
        assert!(check.url.unwrap().starts_with("http://127.0.0.1:"));
    }
    assert_eq!(server.requests().len(), 4);
}

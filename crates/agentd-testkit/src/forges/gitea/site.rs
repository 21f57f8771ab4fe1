//! The repository on Gitea, and what people do there.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use agentd_core::forge::{CheckState, PullState, Subject, Verdict};
use serde_json::{Value, json};

use super::api::GiteaApi;
use super::program::{PASSWORD, Program};
use crate::forges::site::{
    BOT, LABELS, MAINTAINER, READER, Review, STRANGER, SeenComment, SeenPull, Site,
};
use crate::until;

const PATH: &str = "maintainer/site";

pub struct Gitea {
    pub api: GiteaApi,
    tokens: Mutex<BTreeMap<String, String>>,
    _program: Program,
}

impl Gitea {
    pub(crate) fn start(port: u16, public_url: &str) -> Self {
        let program = Program::start(port, public_url);
        let api = GiteaApi { port };
        api.call(MAINTAINER, "POST user/repos", json!({ "name": "site", "private": true }));
        program.remove_guarding_hooks(PATH);

        let gitea = Self { api, tokens: Mutex::default(), _program: program };
        for (login, permission) in [(BOT, "write"), (STRANGER, "write"), (READER, "read")] {
            let user = json!({
                "username": login,
                "email": format!("{login}@agentd.invalid"),
                "password": PASSWORD,
                "must_change_password": false,
            });
            api.call(MAINTAINER, "POST admin/users", user);
            let rights = json!({ "permission": permission });
            gitea.call(MAINTAINER, &format!("PUT collaborators/{login}"), rights);
        }
        for name in LABELS {
            api.label_id("site", name);
        }
        gitea
    }

    /// As [`GiteaApi::call`], with a path below the repository's.
    #[track_caller]
    fn call(&self, by: &str, request: &str, body: Value) -> Value {
        self.api.call(by, &request.replacen(' ', &format!(" repos/{PATH}/"), 1), body)
    }

    fn list(&self, path: &str) -> Vec<Value> {
        let list = self.call(MAINTAINER, &format!("GET {path}"), Value::Null);
        list.as_array().unwrap().clone()
    }

    fn edit(&self, by: &str, subject: Subject, change: Value) {
        let request = match subject {
            Subject::Issue(number) => format!("PATCH issues/{number}"),
            Subject::Pull(number) => format!("PATCH pulls/{number}"),
        };
        self.call(by, &request, change);
    }

    fn post_review(&self, by: &str, pull: u64, event: &str, review: Review) {
        let lines = review.lines.iter();
        let comments: Vec<Value> = lines
            .map(|(path, line, text)| json!({ "path": path, "new_position": line, "body": text }))
            .collect();
        let review = json!({ "event": event, "body": review.text, "comments": comments });
        self.call(by, &format!("POST pulls/{pull}/reviews"), review);
    }
}

impl Site for Gitea {
    fn path(&self) -> &'static str {
        PATH
    }

    fn token_of(&self, login: &str) -> String {
        let create = || {
            let token = json!({ "name": "tests", "scopes": ["write:repository", "write:issue"] });
            text(&self.api.call(login, &format!("POST users/{login}/tokens"), token)["sha1"])
        };
        self.tokens.lock().unwrap().entry(login.into()).or_insert_with(create).clone()
    }

    fn open_issue(&self, by: &str, title: &str, text: &str) -> u64 {
        number(&self.call(by, "POST issues", json!({ "title": title, "body": text }))["number"])
    }

    fn edit_title(&self, by: &str, issue: u64, title: &str) {
        self.edit(by, Subject::Issue(issue), json!({ "title": title }));
    }

    fn edit_text(&self, by: &str, issue: u64, text: &str) {
        self.edit(by, Subject::Issue(issue), json!({ "body": text }));
    }

    fn label(&self, by: &str, issue: u64, label: &str) {
        self.call(by, &format!("POST issues/{issue}/labels"), json!({ "labels": [label] }));
    }

    fn unlabel(&self, by: &str, issue: u64, label: &str) {
        let id = self.api.label_id("site", label);
        self.call(by, &format!("DELETE issues/{issue}/labels/{id}"), Value::Null);
    }

    fn block(&self, issue: u64, blocker: u64) {
        let blocker = json!({ "owner": MAINTAINER, "repo": "site", "index": blocker });
        self.call(MAINTAINER, &format!("POST issues/{issue}/dependencies"), blocker);
    }

    fn delete_issue(&self, issue: u64) {
        self.call(MAINTAINER, &format!("DELETE issues/{issue}"), Value::Null);
    }

    fn close(&self, by: &str, subject: Subject) {
        self.edit(by, subject, json!({ "state": "closed" }));
    }

    fn reopen(&self, by: &str, subject: Subject) {
        self.edit(by, subject, json!({ "state": "open" }));
    }

    fn comment(&self, by: &str, subject: Subject, text: &str) {
        let (Subject::Issue(number) | Subject::Pull(number)) = subject;
        self.call(by, &format!("POST issues/{number}/comments"), json!({ "body": text }));
    }

    fn delete_comment(&self, _: Subject, id: u64) {
        self.call(MAINTAINER, &format!("DELETE issues/comments/{id}"), Value::Null);
    }

    fn open_pull(&self, by: &str, branch: &str, title: &str) -> u64 {
        let pull = json!({ "head": branch, "base": "main", "title": title });
        number(&self.call(by, "POST pulls", pull)["number"])
    }

    fn review(&self, by: &str, pull: u64, review: Review) {
        let event = match review.verdict {
            Some(Verdict::Approved) => "APPROVED",
            Some(Verdict::ChangesRequested) => "REQUEST_CHANGES",
            None => "COMMENT",
        };
        self.post_review(by, pull, event, review);
    }

    fn draft_review(&self, by: &str, pull: u64, path: &str, text: &str) {
        let review = Review { verdict: None, text, lines: &[(path, 1, text)] };
        self.post_review(by, pull, "PENDING", review);
    }

    fn mark_ready(&self, pull: u64) {
        let title =
            text(&self.call(MAINTAINER, &format!("GET pulls/{pull}"), Value::Null)["title"]);
        let change = json!({ "title": title.trim_start_matches("WIP: ") });
        self.edit(MAINTAINER, Subject::Pull(pull), change);
    }

    fn merge(&self, pull: u64) {
        // Gitea refuses while it looks for conflicts, which it does after each push.
        let request = format!("POST repos/{PATH}/pulls/{pull}/merge");
        until("Gitea to merge", || {
            let reply = self.api.attempt(MAINTAINER, &request, json!({ "Do": "merge" }));
            eprintln!("{request}: {} {}", reply.status, reply.body);
            reply.status == 200
        });
    }

    fn set_check(&self, commit: &str, name: &str, state: CheckState, output: &str) {
        // Only a runner of Gitea Actions can write a log.
        self.set_status(commit, name, state, output.lines().last().unwrap_or_default());
    }

    fn set_status(&self, commit: &str, name: &str, state: CheckState, description: &str) {
        let state = match state {
            CheckState::Pending => "pending",
            CheckState::Passed => "success",
            CheckState::Failed => "failure",
        };
        let status = json!({ "context": name, "state": state, "description": description });
        self.call(MAINTAINER, &format!("POST statuses/{commit}"), status);
    }

    fn is_open(&self, issue: u64) -> bool {
        self.call(MAINTAINER, &format!("GET issues/{issue}"), Value::Null)["state"] == "open"
    }

    fn pulls(&self) -> Vec<SeenPull> {
        let pages = (1..).map(|page| self.list(&format!("pulls?state=all&page={page}")));
        let mut pulls: Vec<SeenPull> =
            pages.take_while(|page| !page.is_empty()).flatten().map(seen_pull).collect();
        pulls.sort_by_key(|pull| pull.number);
        pulls
    }

    fn comments(&self, subject: Subject) -> Vec<SeenComment> {
        let (Subject::Issue(index) | Subject::Pull(index)) = subject;
        let seen = |comment: Value| SeenComment {
            id: number(&comment["id"]),
            author: text(&comment["user"]["login"]),
            text: text(&comment["body"]),
        };
        self.list(&format!("issues/{index}/comments")).into_iter().map(seen).collect()
    }

    fn next_second(&self) {
        let second = || UNIX_EPOCH.elapsed().unwrap().as_secs();
        let now = second();
        until("the next second", || second() > now);
    }
}

fn seen_pull(pull: Value) -> SeenPull {
    SeenPull {
        number: number(&pull["number"]),
        url: text(&pull["html_url"]),
        title: text(&pull["title"]),
        description: text(&pull["body"]),
        branch: text(&pull["head"]["label"]),
        base: text(&pull["base"]["ref"]),
        state: match pull["state"].as_str() {
            Some("open") => PullState::Open,
            _ if pull["merged"] == true => PullState::Merged,
            _ => PullState::Closed,
        },
        is_draft: pull["draft"] == true,
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

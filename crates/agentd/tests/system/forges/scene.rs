//! A daemon that watches a forge, with an agent that does as the issue or the review says.

use std::fs;

use agentd_core::forge::{Kind, Subject};
use agentd_testkit::forges::{MAINTAINER, SeenPull, TestForge};
use agentd_testkit::{Image, Rig, Signal, eventually};
use serde_json::{Value, json};

pub const TITLE: &str = "Mend the parser";
pub const SUMMARY: &str = "It takes empty lines now.";

/// It notes what it is told, does some work, and runs each line of it that begins with `$ `.
const AGENT: &str = r#"
    told=.runa/told-$AGENTD_SESSION_ID
    echo "${AGENTD_WAKE_CAUSE:-start}" > $told
    if [ -n "$AGENTD_WAKE" ]; then cat "$AGENTD_WAKE"; else echo "$AGENTD_REQUEST"; fi >> $told

    touch work-$AGENTD_SESSION_ID
    if grep -q '^<<<<<<<' README; then echo both > README; fi
    printf '%s\n\n%s\n' "$TITLE" "$SUMMARY" > .runa/summary.md
    eval "$(sed -n 's/^\$ //p' $told)""#;

const NOTICES: &str = r#"[[notify]]
    command = ["sh", "-c", "cat >> notices"]
    on = ["failure", "stalled", "question", "approval", "outage", "published"]
    "#;

pub struct Scene {
    pub rig: Rig,
    pub forge: TestForge,
}

/// A session in which the agent has run.
#[derive(Debug)]
pub struct Turn {
    pub session: String,
    pub cause: String,
    pub told: String,
}

impl Scene {
    /// A started daemon with the profile `dev`. See [`Self::profile`].
    pub fn start(kind: Kind, keys: &str) -> Self {
        let mut scene = Self::on(TestForge::start(kind));
        scene.profile("dev", keys).start();
        scene
    }

    pub fn on(forge: TestForge) -> Self {
        let mut rig = Rig::default();
        rig.profiles += NOTICES;
        rig.env.insert("REPO_TOKEN", forge.token());
        Self { rig, forge }
    }

    /// `keys` add to the usual ones or replace them. Those of the forge's table begin with `forge.`.
    pub fn profile(&mut self, name: &str, keys: &str) -> &mut Rig {
        let usual = [
            ("repo", json!(self.forge.repo_url())),
            ("repo_token_source", json!("REPO_TOKEN")),
            ("publish", json!("pull-request")),
            ("command", json!(["sh", "-ec", AGENT])),
            ("env.TITLE", json!(TITLE)),
            ("env.SUMMARY", json!(SUMMARY)),
            ("forge.kind", json!(self.forge.kind.to_string().to_lowercase())),
            ("forge.senders", json!([MAINTAINER])),
            ("forge.label", json!("agent")),
            ("forge.poll", json!("1s")),
        ];
        let is_set = |key: &str| keys.lines().any(|line| line.trim_start().starts_with(key));
        let kept = usual.iter().filter(|(key, _)| !is_set(&format!("{key} =")));
        let kept: String = kept.map(|(key, value)| format!("{key} = {value}\n")).collect();
        self.rig.profile(name, Image::Busybox, &(kept + keys))
    }

    pub fn labelled_issue(&self, text: &str) -> u64 {
        let issue = self.forge.open_issue(MAINTAINER, "The parser fails", text);
        self.forge.label(MAINTAINER, issue, "agent");
        issue
    }

    pub fn kill_and_restart(&mut self) {
        self.rig.end(Signal::SIGKILL);
        self.forge.front.drop_held();
        self.rig.start();
    }

    /// While it waits, the daemon is killed whenever the front holds one of its requests.
    #[track_caller]
    pub fn eventually<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Option<T>) -> T {
        eventually(what, || {
            if self.forge.front.is_holding() {
                self.kill_and_restart();
            }
            probe(self)
        })
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        self.eventually(what, |scene| holds(scene).then_some(()));
    }

    /// Returns once the daemon has looked at the forge twice, from start to end.
    #[track_caller]
    pub fn look_twice(&mut self) {
        let before = self.forge.front.looks().len();
        self.until("two more looks", |scene| scene.forge.front.looks().len() >= before + 3);
    }

    pub fn tasks(&self) -> Vec<Value> {
        self.rig.cli(&["tasks", "--all", "--json"]).json().as_array().unwrap().clone()
    }

    /// `key` is an issue's number or a task's id. Null if there is no such task.
    pub fn task(&self, key: impl ToString) -> Value {
        let key = Value::from(key.to_string());
        let mut tasks = self.tasks();
        tasks.retain(|task| task["work_unit"] == key || task["task_id"] == key);
        assert!(tasks.len() <= 1, "{tasks:#?}");
        tasks.pop().unwrap_or_default()
    }

    #[track_caller]
    pub fn until_task_is(&mut self, key: impl ToString, state: &str) {
        let key = key.to_string();
        self.until(&format!("task {key} to be {state}"), |it| it.task(&key)["state"] == state);
    }

    pub fn turns(&self, key: impl ToString) -> Vec<Turn> {
        self.turns_of(&self.task(key))
    }

    /// Waits until the work of the task's turn with this number, from 1, is up for review.
    #[track_caller]
    pub fn in_review(&mut self, key: impl ToString, number: usize) -> (Turn, SeenPull) {
        let key = key.to_string();
        let (turn, pull) = self.eventually(&format!("turn {number} of {key} in review"), |scene| {
            let task = scene.task(&key);
            let mut turns = scene.turns_of(&task);
            assert!(turns.len() <= number && task["state"] != "failed", "{task:#} {turns:#?}");
            let pull = task["pull_request"]["number"].as_u64()?;
            (turns.len() == number && task["waits_for"]["kind"] == "review").then_some(())?;

            let turn = turns.pop()?;
            (scene.publication(&turn) == "published").then_some((turn, pull))
        });
        (turn, self.forge.pulls().into_iter().find(|it| it.number == pull).unwrap())
    }

    pub fn publication(&self, turn: &Turn) -> Value {
        self.rig.session(&["show", &turn.session]).json["publication"]["status"].take()
    }

    /// The texts of agentd's comments.
    pub fn said(&self, subject: Subject) -> Vec<String> {
        let texts = self.forge.comments(subject).into_iter().map(|comment| comment.text);
        texts.filter(|text| text.starts_with("<!-- agentd ")).collect()
    }

    #[track_caller]
    pub fn until_said(&mut self, subject: Subject, words: &str) {
        self.until(&format!("{words:?} on {subject:?}"), |scene| {
            scene.said(subject).iter().any(|text| text.contains(words))
        });
    }

    /// A line of JSON for each.
    pub fn notices(&self) -> String {
        fs::read_to_string(self.rig.dir.join("notices")).unwrap_or_default()
    }

    fn turns_of(&self, task: &Value) -> Vec<Turn> {
        let turn = |session: &str| {
            let file = format!("audit/{}/{session}/runa/told-{session}", task["profile"].as_str()?);
            let text = fs::read_to_string(self.rig.dir.join(file)).ok()?;
            let (cause, told) = text.split_once('\n')?;
            Some(Turn { session: session.into(), cause: cause.into(), told: told.into() })
        };
        let sessions = task["sessions"].as_array().into_iter().flatten();
        sessions.filter_map(Value::as_str).filter_map(turn).collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

//! One issue with its task and its pull request, on which decisions take effect at once.

use std::time::Duration;

use chrono::DateTime;
use uuid::Uuid;

use crate::forge::rules::{Context, decide};
use crate::forge::{
    Action, Check, CheckState, Comment, Facts, HeadFacts, Issue, IssueFacts, Key, Kind, Labelling,
    Location, Progress, Pull, PullFacts, PullState, Senders, Settings, Standing, Subject, Thread,
};
use crate::outcome::Outcome;
use crate::units::Timestamp;

pub const SENDER: &str = "Maintainer";
pub const STRANGER: &str = "stranger";

pub struct World {
    pub thread: Thread,
    pub standing: Option<Standing>,
    pub issue: Issue,
    pub blockers: Vec<String>,
    pub pull: Option<PullFacts>,
    pub may_start: bool,
    pub status: String,
    issue_comments: Vec<Comment>,
    seconds: i64,
}

impl World {
    /// A stranger has opened the issue.
    pub fn new() -> Self {
        let issue = Issue {
            number: 7,
            url: "https://forge.example/7".into(),
            title: "Mend the gate".into(),
            text: "It squeaks.".into(),
            author: STRANGER.into(),
            is_open: true,
            labelling: None,
            edits: Vec::new(),
        };
        Self {
            thread: Thread::new(Key::Issue(7), Uuid::from_u128(1)),
            standing: None,
            issue,
            blockers: Vec::new(),
            pull: None,
            may_start: true,
            status: String::new(),
            issue_comments: Vec::new(),
            seconds: 0,
        }
    }

    pub fn in_review() -> Self {
        let mut world = Self::new();
        world.label(SENDER);
        world.look();
        world.push("first");
        world.look();
        world
    }

    pub fn tick(&mut self) -> Timestamp {
        self.seconds += 1;
        DateTime::from_timestamp(self.seconds, 0).unwrap().into()
    }

    pub fn label(&mut self, by: &str) {
        let at = self.tick();
        self.issue.labelling = Some(Labelling { id: at.to_string(), by: by.into(), at });
        self.issue.edits.clear();
    }

    pub fn say(&mut self, subject: Subject, author: &str, text: &str) -> &mut Comment {
        let at = self.tick();
        let (author, text) = (author.to_owned(), text.to_owned());
        let comment = Comment { id: at.to_string(), author, text, at, verdict: None, place: None };

        let comments = match (subject, &mut self.pull) {
            (Subject::Pull(_), Some(pull)) => &mut pull.comments,
            _ => &mut self.issue_comments,
        };
        comments.push_mut(comment)
    }

    pub fn set_progress(&mut self, progress: Progress) {
        self.standing.as_mut().unwrap().progress = progress;
    }

    /// The task's session succeeds.
    pub fn push(&mut self, head: &str) {
        let url = "https://forge.example/8".into();
        let pull =
            Pull { number: 8, url, state: PullState::Open, base: "main".into(), closed_at: None };
        let standing = self.standing.as_mut().unwrap();
        standing.pull_request = Some((&pull).into());
        standing.progress = Progress::InReview;

        self.pull = Some(PullFacts {
            pull: Some(pull),
            comments: self.pull.take().map(|pull| pull.comments).unwrap_or_default(),
            head: Some(HeadFacts {
                commit: head.into(),
                tested_base: Some("base".into()),
                ..HeadFacts::default()
            }),
        });
    }

    pub fn end_pull(&mut self, state: PullState) {
        let closed_at = Some(self.tick());
        if let Some(PullFacts { pull: Some(pull), .. }) = &mut self.pull {
            (pull.state, pull.closed_at) = (state, closed_at);
        }
    }

    pub fn fail_check(&mut self, name: &str) {
        let id = self.tick().to_string();
        let (name, description) = (name.to_owned(), String::new());
        let check =
            Check { id, name, state: CheckState::Failed, description, url: None, job: None };
        if let Some(PullFacts { head: Some(head), .. }) = &mut self.pull {
            head.checks.push(check);
        }
    }

    /// Decides until nothing more follows. Returns what was done, but for the status comment.
    pub fn look(&mut self) -> Vec<Action> {
        let mut done = Vec::new();
        for _ in 0..6 {
            let due = self.decide();
            if due.is_empty() {
                done.retain(|action| !matches!(action, Action::Status { .. }));
                return done;
            }
            due.iter().for_each(|action| self.perform(action));
            done.extend(due);
        }
        panic!("the decisions do not come to rest: {done:#?}");
    }

    fn decide(&mut self) -> Vec<Action> {
        let settings = Settings {
            location: Location { kind: Kind::Gitea, api_url: String::new(), path: String::new() },
            senders: Senders::new(&["@maintainer".into()]).unwrap(),
            label: Some("agent".into()),
            poll: Duration::from_secs(1),
            max_followups: 2,
            max_open: 1,
            draft: false,
        };
        let issue = IssueFacts {
            label: "agent".into(),
            issue: Some(self.issue.clone()),
            comments: self.issue_comments.clone(),
            blockers: self.blockers.clone(),
        };
        let mut facts = Facts { issue: Some(issue), pull: self.pull.clone() };
        if let Some(pull) = &mut facts.pull {
            pull.head
                .take_if(|_| self.standing.as_ref().is_none_or(|it| !it.progress.is_in_review()));
        }
        let id = Uuid::from_u128(self.tick().micros() as u128);
        let context = Context { settings: &settings, may_start: self.may_start, id };

        self.thread = decide(self.thread.clone(), self.standing.as_ref(), Some(&facts), &context);
        std::mem::take(&mut self.thread.due)
    }

    fn perform(&mut self, action: &Action) {
        let at = self.tick();
        match (action, &mut self.standing) {
            (Action::Start(start), standing @ None) => {
                *standing = Some(Standing {
                    task: start.task,
                    latest_session: start.task,
                    progress: Progress::Working,
                    branch: "branch".into(),
                    pull_request: start.pull.clone().map(|(pull, _)| pull),
                    followups: 0,
                    reports: Vec::new(),
                });
            }
            (Action::Start(_), Some(_)) => panic!("the issue has a task already"),
            (Action::WakeForSender(_) | Action::Answer { .. }, Some(standing)) => {
                (standing.progress, standing.followups) = (Progress::Working, 0);
            }
            (Action::WakeForTrouble(_), Some(standing)) => {
                (standing.progress, standing.followups) =
                    (Progress::Working, standing.followups + 1);
            }
            (Action::Close { ending, pull_request }, Some(standing)) => {
                standing.pull_request.clone_from(pull_request);
                standing.progress = match ending.outcome {
                    Outcome::Success => Progress::Done(String::new()),
                    _ => Progress::Stopped { reason: String::new(), at },
                };
            }
            (Action::Status { text, .. }, _) => self.status.clone_from(text),
            // The token is a listed sender's.
            (Action::Comment { subject, marker, text }, _) => {
                self.say(*subject, SENDER, &marker.put_on(text));
            }
            _ => {}
        }
    }
}

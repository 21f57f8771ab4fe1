//! A scripted forge's state, and the rules by which it changes.

use agentd_core::forge::{CheckState, Kind, PullState, Subject};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

use super::item::{Deed, Entry, Item};
use super::repository::Repository;
use super::words::{closed_issues, quick_actions};
use crate::forges::site::{BOT, MAINTAINER, READER, STRANGER};

const LOGINS: [&str; 4] = [MAINTAINER, BOT, STRANGER, READER];

/// GitLab lets a comment move `updated_at` only if that is older than this.
const TOUCH_INTERVAL: TimeDelta = TimeDelta::minutes(1);

pub struct World {
    pub kind: Kind,
    pub path: &'static str,
    /// The front's.
    pub url: String,
    pub repository: Repository,
    pub items: Vec<Item>,
    pub checks: Vec<Check>,
    pub clock_offset: TimeDelta,
    pub longest_page: usize,
    pub mismatches: Vec<String>,
    last_id: u64,
}

pub struct Check {
    pub id: u64,
    pub commit: String,
    pub name: String,
    pub state: CheckState,
    pub description: String,
    /// Only the forge's own jobs have one.
    pub log: Option<String>,
}

pub fn user_id(login: &str) -> usize {
    1 + LOGINS.iter().position(|it| *it == login).unwrap()
}

pub fn token_of(login: &str) -> String {
    format!("token-of-{login}-4Hq9Zr2Lx7Vb")
}

pub fn login_of(token: &str) -> Option<&'static str> {
    LOGINS.into_iter().find(|login| token_of(login) == token)
}

impl World {
    pub fn new(kind: Kind) -> Self {
        // The clocks are wrong, one each way, so that a client cannot get by with its own.
        let (path, hours) = match kind {
            Kind::GitLab => ("group/team/site", 1),
            _ => ("maintainer/site", -1),
        };
        Self {
            kind,
            path,
            url: String::new(),
            repository: Repository::new(path),
            items: Vec::new(),
            checks: Vec::new(),
            clock_offset: TimeDelta::hours(hours),
            longest_page: 100,
            mismatches: Vec::new(),
            // GitHub's ids have long outgrown 32 bits.
            last_id: 5_000_000_000,
        }
    }

    /// GitLab's times have milliseconds, and GitHub's do not.
    pub fn now(&self) -> DateTime<Utc> {
        let now = Utc::now() + self.clock_offset;
        now.trunc_subsecs(if self.kind == Kind::GitLab { 3 } else { 0 })
    }

    /// The one after it stays free, for a note that GitLab adds to a deed.
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 2;
        self.last_id
    }

    pub fn find(&self, subject: Subject) -> Option<&Item> {
        self.items.iter().find(|item| item.subject == subject)
    }

    #[track_caller]
    pub fn item(&mut self, subject: Subject) -> &mut Item {
        self.items.iter_mut().find(|item| item.subject == subject).unwrap()
    }

    /// Its address for people.
    pub fn page_of(&self, item: &Item) -> String {
        let folder = match (self.kind, item.subject) {
            (Kind::GitLab, Subject::Issue(_)) => "-/issues",
            (Kind::GitLab, Subject::Pull(_)) => "-/merge_requests",
            (_, Subject::Issue(_)) => "issues",
            (_, Subject::Pull(_)) => "pull",
        };
        format!("{}/{}/{folder}/{}", self.url, self.path, item.number())
    }

    pub fn open_pull_from(&self, branch: &str) -> Option<&Item> {
        self.items.iter().find(|item| item.is_open() && item.branch == branch)
    }

    /// The latest run of each check on `commit`.
    pub fn latest_checks(&self, commit: &str) -> Vec<&Check> {
        let runs = || self.checks.iter().filter(|check| check.commit == commit);
        runs().filter(|run| !runs().any(|it| it.name == run.name && it.id > run.id)).collect()
    }

    pub fn log_of(&self, job: &str) -> Option<&str> {
        self.checks.iter().find(|check| job.parse() == Ok(check.id))?.log.as_deref()
    }

    /// `subject` is [`Subject::Issue`] or [`Subject::Pull`].
    pub fn open(&mut self, by: &str, subject: fn(u64) -> Subject, title: &str) -> &mut Item {
        let shares_numbers =
            |item: &&Item| self.kind != Kind::GitLab || item.subject == subject(item.number());
        let last = self.items.iter().filter(shares_numbers).map(Item::number).max();
        let (id, now) = (self.new_id(), self.now());
        self.items.push_mut(Item {
            subject: subject(last.unwrap_or(0) + 1),
            id,
            author: by.into(),
            title: title.into(),
            text: String::new(),
            state: PullState::Open,
            labels: Vec::new(),
            blockers: Vec::new(),
            created_at: now,
            updated_at: now,
            closed_at: None,
            history: Vec::new(),
            branch: String::new(),
            base: String::new(),
            head: String::new(),
            is_draft: false,
        })
    }

    pub fn open_pull(&mut self, by: &str, branch: &str, base: &str, title: &str) -> Subject {
        let head = self.repository.head_of(branch).unwrap_or_default();
        let is_draft = self.kind == Kind::GitLab && title.starts_with("Draft:");
        let pull = self.open(by, Subject::Pull, title);
        (pull.branch, pull.base, pull.head) = (branch.into(), base.into(), head);
        pull.is_draft = is_draft;
        pull.subject
    }

    /// Carries out the text's quick actions, and returns the rest of it.
    pub fn take_text(&mut self, by: &str, subject: Subject, text: &str) -> String {
        if self.kind != Kind::GitLab {
            return text.into();
        }
        let (shown, actions) = quick_actions(text);
        for action in actions {
            match (action.trim_end(), subject) {
                ("/close", _) => _ = self.apply(by, subject, Deed::Close),
                ("/reopen", _) => _ = self.apply(by, subject, Deed::Reopen),
                ("/merge", Subject::Pull(_)) => _ = self.merge(by, subject),
                _ => {}
            }
        }
        shown
    }

    /// Returns its id.
    pub fn comment(&mut self, by: &str, subject: Subject, text: &str) -> u64 {
        let text = self.take_text(by, subject, text);
        self.apply(by, subject, Deed::Comment(text))
    }

    /// Says whether there is such a comment.
    pub fn edit_comment(&mut self, by: &str, subject: Subject, id: u64, text: &str) -> bool {
        let is_it = |entry: &Entry| entry.id == id && matches!(entry.deed, Deed::Comment(_));
        let Some(at) = self.item(subject).history.iter().position(is_it) else { return false };
        let deed = Deed::Comment(self.take_text(by, subject, text));
        self.touch(subject, &deed);
        self.item(subject).history[at].deed = deed;
        true
    }

    /// Returns the id of its entry in the history.
    pub fn apply(&mut self, by: &str, subject: Subject, deed: Deed) -> u64 {
        self.touch(subject, &deed);
        let (id, at) = (self.new_id(), self.now());
        let item = self.item(subject);
        match &deed {
            Deed::Label(label) => item.labels.push(label.clone()),
            Deed::Unlabel(label) => item.labels.retain(|it| it != label),
            Deed::EditTitle { to, .. } => item.title.clone_from(to),
            Deed::Block(blocker) => item.blockers.push(*blocker),
            Deed::Close => (item.state, item.closed_at) = (PullState::Closed, Some(at)),
            Deed::Merge => (item.state, item.closed_at) = (PullState::Merged, Some(at)),
            Deed::Reopen => (item.state, item.closed_at) = (PullState::Open, None),
            _ => {}
        }
        item.history.push(Entry { id, by: by.into(), at, deed });
        id
    }

    /// Says whether that worked.
    pub fn merge(&mut self, by: &str, subject: Subject) -> bool {
        let pull = self.find(subject).unwrap();
        let messages = self.repository.messages(&pull.base, &pull.head);
        if !self.repository.merge(&pull.base, &pull.head) {
            return false;
        }

        let closed = closed_issues(&[&*pull.title, &pull.text, &messages].join("\n"));
        self.apply(by, subject, Deed::Merge);
        for issue in closed.into_iter().map(Subject::Issue) {
            if self.find(issue).is_some_and(Item::is_open) {
                self.apply(by, issue, Deed::Close);
            }
        }
        true
    }

    /// Moves the heads of the open pull requests to where their branches are.
    pub fn follow_push(&mut self, by: &str) {
        let moved = |pull: &Item| {
            let head = self.repository.head_of(&pull.branch)?;
            (pull.is_open() && head != pull.head).then_some((pull.subject, head))
        };
        for (subject, head) in self.items.iter().filter_map(moved).collect::<Vec<_>>() {
            self.item(subject).head = head;
            self.apply(by, subject, Deed::Push);
        }
    }

    fn touch(&mut self, subject: Subject, deed: &Deed) {
        let (now, kind) = (self.now(), self.kind);
        let item = self.item(subject);
        let shows = match deed {
            Deed::Review { is_draft: true, .. } | Deed::LineComment { is_draft: true, .. } => false,
            Deed::Comment(_) | Deed::Review { .. } | Deed::LineComment { .. } | Deed::Block(_) => {
                kind != Kind::GitLab || now - item.updated_at > TOUCH_INTERVAL
            }
            _ => true,
        };
        if shows {
            item.updated_at = now;
        }
    }
}

//! A decision in the making, and what all of its rules need.

use uuid::Uuid;

use crate::forge::action::Action;
use crate::forge::facts::Facts;
use crate::forge::marker::Marker;
use crate::forge::model::{Comment, Subject};
use crate::forge::pull_request::PullState;
use crate::forge::settings::Settings;
use crate::forge::standing::{Progress, Standing};
use crate::forge::thread::{NotStarted, Thread};
use crate::task::{Cause, Wake};

pub struct Context<'a> {
    pub settings: &'a Settings,
    /// Not while the profile is paused or the queue is full.
    pub may_start: bool,
    /// New and random, for a task or a message.
    pub id: Uuid,
}

pub struct Decision<'a> {
    pub thread: Thread,
    pub standing: Option<&'a Standing>,
    pub context: &'a Context<'a>,
}

/// A comment, with a name that no other in the thread has.
pub struct Word<'a> {
    pub name: String,
    pub is_on_pull: bool,
    pub comment: &'a Comment,
}

impl<'a> Decision<'a> {
    pub fn new(mut thread: Thread, standing: Option<&'a Standing>, context: &'a Context) -> Self {
        if let Some(standing) = standing {
            thread.follow(standing);
        }
        Self { thread, standing, context }
    }

    pub fn finish(self, has_moved_task: bool) -> Thread {
        let is_task_open = has_moved_task || self.is_task_open();
        let is_in_review = !has_moved_task && self.is_in_review();
        let mut thread = self.thread;
        let is_about_to_start =
            matches!(thread.issue.not_started, Some(NotStarted::Blockers(_) | NotStarted::Intake));

        thread.is_active = is_task_open || is_about_to_start || thread.open_pull().is_some();
        thread.is_in_review = is_in_review;
        thread.last_standing = self.standing.map(Standing::digest).unwrap_or_default();
        thread
    }

    pub fn progress(&self) -> Option<&'a Progress> {
        self.standing.map(|standing| &standing.progress)
    }

    pub fn is_task_open(&self) -> bool {
        self.progress().is_some_and(Progress::is_open)
    }

    pub fn is_in_review(&self) -> bool {
        self.progress().is_some_and(Progress::is_in_review) && self.thread.open_pull().is_some()
    }

    pub fn is_merged(&self) -> bool {
        self.pull_state() == Some(PullState::Merged)
    }

    pub fn pull_state(&self) -> Option<PullState> {
        self.thread.pull.as_ref().map(|pull| pull.request.state)
    }

    /// Where the people who follow the work are looking.
    pub fn venue(&self) -> Option<Subject> {
        let pull = self.thread.open_pull().map(|pull| Subject::Pull(pull.request.number));
        pull.or(self.thread.live_issue().map(Subject::Issue))
    }

    pub fn act(&mut self, action: Action) {
        self.thread.due.push(action);
    }

    pub fn wake(&self, cause: Cause, text: String) -> Wake {
        Wake { cause, text, message_id: Some(self.context.id) }
    }

    /// Says whether this is the first time for `topic`.
    pub fn comment_once(&mut self, topic: &str, text: impl FnOnce() -> String) -> bool {
        let Some(subject) = self.venue() else { return false };
        let marker = Marker::new(self.thread.secret, topic);
        let is_new = self.thread.told.insert(marker);
        if is_new {
            self.act(Action::Comment { subject, marker, text: text() });
        }
        is_new
    }

    /// Not a stranger's, and not one of agentd's own.
    pub fn counts(&self, comment: &Comment) -> bool {
        self.context.settings.senders.include(&comment.author) && !Marker::is_any_on(comment)
    }

    pub fn is_unheard(&self, word: &Word) -> bool {
        self.counts(word.comment) && !self.thread.heard.contains(&word.name)
    }

    pub fn unheard<'f>(&self, facts: &'f Facts) -> Vec<Word<'f>> {
        all_words(facts).into_iter().filter(|word| self.is_unheard(word)).collect()
    }

    pub fn hear<'f>(&mut self, words: Vec<Word<'f>>) -> Vec<&'f Comment> {
        let mut comments = Vec::new();
        for Word { name, comment, .. } in words {
            self.thread.heard.insert(name);
            comments.push(comment);
        }
        comments
    }
}

/// Everyone's, oldest first.
pub fn all_words(facts: &Facts) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    for comment in facts.issue.iter().flat_map(|facts| &facts.comments) {
        words.push(Word { name: format!("issue {}", comment.id), is_on_pull: false, comment });
    }
    for comment in facts.pull.iter().flat_map(|facts| &facts.comments) {
        words.push(Word { name: format!("pull {}", comment.id), is_on_pull: true, comment });
    }
    words.sort_by_key(|word| word.comment.at);
    words
}

//! What people do on a scripted forge.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agentd_core::forge::{CheckState, Kind, Subject};
use chrono::TimeDelta;

use super::item::{Deed, Entry, Item};
use super::world::{Check, World, token_of};
use crate::forges::site::{MAINTAINER, Review, SeenComment, SeenPull, Site};

#[derive(Clone)]
pub struct Scripted(Arc<Mutex<World>>);

impl Scripted {
    pub(crate) fn new(kind: Kind) -> Self {
        Self(Arc::new(Mutex::new(World::new(kind))))
    }

    pub fn move_clock(&self, seconds: i64) {
        self.world().clock_offset += TimeDelta::seconds(seconds);
    }

    /// Makes the lists come in pages of at most this length, whatever a client asks for.
    pub fn shorten_pages(&self, length: usize) {
        self.world().longest_page = length;
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_review(&self, by: &str, pull: u64, review: Review, is_draft: bool) {
        let (mut world, pull) = (self.world(), Subject::Pull(pull));
        let Review { verdict, text, lines } = review;
        let review = world.apply(by, pull, Deed::Review { verdict, text: text.into(), is_draft });
        for &(path, line, text) in lines {
            let (path, text) = (path.into(), text.into());
            world.apply(by, pull, Deed::LineComment { review, path, line, text, is_draft });
        }
    }

    fn add_check(&self, commit: &str, name: &str, state: CheckState, text: &str, is_job: bool) {
        let mut world = self.world();
        let (id, commit, name) = (world.new_id(), commit.into(), name.into());
        let (description, log) = if is_job { ("", Some(text.into())) } else { (text, None) };
        world.checks.push(Check { id, commit, name, state, description: description.into(), log });
    }
}

impl Site for Scripted {
    fn path(&self) -> &'static str {
        self.world().path
    }

    fn token_of(&self, login: &str) -> String {
        token_of(login)
    }

    fn open_issue(&self, by: &str, title: &str, text: &str) -> u64 {
        let mut world = self.world();
        let issue = world.open(by, Subject::Issue, title);
        issue.text = text.into();
        issue.number()
    }

    fn edit_title(&self, by: &str, issue: u64, title: &str) {
        let (mut world, issue) = (self.world(), Subject::Issue(issue));
        let from = world.item(issue).title.clone();
        world.apply(by, issue, Deed::EditTitle { from, to: title.into() });
    }

    fn edit_text(&self, by: &str, issue: u64, text: &str) {
        let (mut world, issue) = (self.world(), Subject::Issue(issue));
        world.item(issue).text = text.into();
        world.apply(by, issue, Deed::EditText);
    }

    fn label(&self, by: &str, issue: u64, label: &str) {
        self.world().apply(by, Subject::Issue(issue), Deed::Label(label.into()));
    }

    fn unlabel(&self, by: &str, issue: u64, label: &str) {
        self.world().apply(by, Subject::Issue(issue), Deed::Unlabel(label.into()));
    }

    fn block(&self, issue: u64, blocker: u64) {
        self.world().apply(MAINTAINER, Subject::Issue(issue), Deed::Block(blocker));
    }

    fn delete_issue(&self, issue: u64) {
        self.world().items.retain(|item| item.subject != Subject::Issue(issue));
    }

    fn close(&self, by: &str, subject: Subject) {
        self.world().apply(by, subject, Deed::Close);
    }

    fn reopen(&self, by: &str, subject: Subject) {
        self.world().apply(by, subject, Deed::Reopen);
    }

    fn comment(&self, by: &str, subject: Subject, text: &str) {
        self.world().comment(by, subject, text);
    }

    fn delete_comment(&self, subject: Subject, id: u64) {
        self.world().item(subject).history.retain(|entry| entry.id != id);
    }

    fn open_pull(&self, by: &str, branch: &str, title: &str) -> u64 {
        let mut world = self.world();
        let pull = world.open_pull(by, branch, "main", title);
        world.item(pull).number()
    }

    fn review(&self, by: &str, pull: u64, review: Review) {
        self.add_review(by, pull, review, false);
    }

    fn draft_review(&self, by: &str, pull: u64, path: &str, text: &str) {
        self.add_review(by, pull, Review { verdict: None, text, lines: &[(path, 1, text)] }, true);
    }

    fn mark_ready(&self, pull: u64) {
        self.world().item(Subject::Pull(pull)).is_draft = false;
    }

    fn merge(&self, pull: u64) {
        assert!(self.world().merge(MAINTAINER, Subject::Pull(pull)), "it conflicts with its base");
    }

    fn set_check(&self, commit: &str, name: &str, state: CheckState, output: &str) {
        self.add_check(commit, name, state, output, true);
    }

    fn set_status(&self, commit: &str, name: &str, state: CheckState, description: &str) {
        self.add_check(commit, name, state, description, false);
    }

    fn is_open(&self, issue: u64) -> bool {
        self.world().item(Subject::Issue(issue)).is_open()
    }

    fn pulls(&self) -> Vec<SeenPull> {
        let world = self.world();
        let seen = |pull: &Item| SeenPull {
            number: pull.number(),
            url: world.page_of(pull),
            title: pull.title.clone(),
            description: pull.text.clone(),
            branch: pull.branch.clone(),
            base: pull.base.clone(),
            state: pull.state,
            is_draft: pull.is_draft,
        };
        world.items.iter().filter(|item| item.is_pull()).map(seen).collect()
    }

    fn comments(&self, subject: Subject) -> Vec<SeenComment> {
        let seen = |(entry, text): (&Entry, &str)| SeenComment {
            id: entry.id,
            author: entry.by.clone(),
            text: text.into(),
        };
        self.world().item(subject).comments().map(seen).collect()
    }

    fn next_second(&self) {
        self.move_clock(1);
    }

    fn mismatches(&self) -> Vec<String> {
        self.world().mismatches.clone()
    }
}

//! An issue or a pull request, with all that has happened on it.

use agentd_core::forge::{PullState, Subject, Verdict};
use chrono::{DateTime, Utc};

pub struct Item {
    pub subject: Subject,
    /// Unique on the whole forge, unlike the number.
    pub id: u64,
    pub author: String,
    pub title: String,
    pub text: String,
    pub state: PullState,
    pub labels: Vec<String>,
    pub blockers: Vec<u64>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub closed_at: Option<DateTime<Utc>>,
    pub history: Vec<Entry>,
    /// The rest is empty for an issue.
    pub branch: String,
    pub base: String,
    pub head: String,
    pub is_draft: bool,
}

pub struct Entry {
    pub id: u64,
    pub by: String,
    pub at: DateTime<Utc>,
    pub deed: Deed,
}

#[derive(Clone, PartialEq)]
pub enum Deed {
    Comment(String),
    Review { verdict: Option<Verdict>, text: String, is_draft: bool },
    LineComment { review: u64, path: String, line: u64, text: String, is_draft: bool },
    Label(String),
    Unlabel(String),
    EditTitle { from: String, to: String },
    EditText,
    Block(u64),
    Push,
    Close,
    Reopen,
    Merge,
}

impl Item {
    pub fn number(&self) -> u64 {
        let (Subject::Issue(number) | Subject::Pull(number)) = self.subject;
        number
    }

    pub fn is_pull(&self) -> bool {
        matches!(self.subject, Subject::Pull(_))
    }

    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    /// `names` are separated by commas.
    pub fn has_labels(&self, names: &str) -> bool {
        names.split(',').all(|name| self.labels.iter().any(|label| label == name))
    }

    pub fn comments(&self) -> impl Iterator<Item = (&Entry, &str)> {
        self.history.iter().filter_map(|entry| match &entry.deed {
            Deed::Comment(text) => Some((entry, text.as_str())),
            _ => None,
        })
    }
}

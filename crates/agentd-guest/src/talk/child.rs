//! What a parent learns of a child, and how that reads to a person or a model.

use std::fmt::{self, Display, Formatter};

use agentd_core::outcome::Outcome;
use agentd_core::text::printable;
use agentd_protocol::talk::ChildNews;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Child {
    #[serde(flatten)]
    pub news: ChildNews,
    /// In the parent's clone.
    pub branch: Option<String>,
    /// Why there is no branch, though the child has work.
    pub branch_error: Option<String>,
}

impl Child {
    /// What `agentd run` would exit with, or 1 if the work could not be taken.
    pub fn exit_code(&self) -> u8 {
        let code = self.news.ending.as_ref().map_or(0, |ending| ending.client_exit_code());
        code.max(self.branch_error.is_some().into())
    }

    /// A paragraph for each.
    pub fn describe_all(children: &[Self]) -> String {
        if children.is_empty() {
            return "This task has no children.".into();
        }
        children.iter().map(Self::to_string).collect::<Vec<_>>().join("\n\n")
    }
}

impl Display for Child {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let news = &self.news;
        write!(f, "{} ({}): {}", news.task_id, printable(&news.title), news.state)?;

        if let Some(ending) = &news.ending {
            write!(f, "\nOutcome: {}", ending.outcome)?;
            if let Some(code) = ending.exit_code.filter(|_| ending.outcome != Outcome::Success) {
                write!(f, ", exit code {code}")?;
            }
            if let Some(reason) = &ending.reason {
                write!(f, ": {}", printable(reason))?;
            }
        }
        if news.is_stalled {
            write!(f, "\nIt has stalled. Say something to it, stop it, or wait again.")?;
        }
        if let Some(branch) = &self.branch {
            write!(f, "\nIts work is the branch {branch}, which is not merged for you.")?;
        }
        if let Some(error) = &self.branch_error {
            write!(f, "\nIts work is missing here ({error}). Mend that, and wait again.")?;
        }
        if let Some(rest) = &news.left_behind {
            write!(f, "\nNot handed over: {}.", printable(&rest.text))?;
        }
        if let Some(answer) = &news.answer {
            write!(f, "\nAnswer: {}", answer.trim_end())?;
        }
        if let Some(question) = &news.question {
            write!(f, "\nIt asks: {}", question.trim_end())?;
            write!(f, "\nSay the answer to it, or wait again to leave that to the operator.")?;
        }
        Ok(())
    }
}

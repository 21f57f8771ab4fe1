//! The text of a config, and the problems that have been found in it.

use std::cell::RefCell;
use std::ops::Range;

use agentd_core::text::printable;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

pub struct Document {
    pub text: String,
    line_starts: Vec<usize>,
    problems: RefCell<Vec<Problem>>,
}

impl Document {
    pub fn new(text: &str) -> Self {
        // TOML keeps CRLF in a string of several lines, where it would break a shell script.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        Self { text, line_starts, problems: RefCell::default() }
    }

    pub fn line(&self, span: &Range<usize>) -> usize {
        self.line_starts.partition_point(|start| *start <= span.start) + 1
    }

    pub fn report(&self, line: usize, message: &str) {
        self.problems.borrow_mut().push(Problem { line, message: printable(message).into_owned() });
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.problems.borrow().clone()
    }

    /// At most one for each line.
    pub fn syntax_problems(&self, errors: &[toml::de::Error]) -> Vec<Problem> {
        let mut problems: Vec<_> = errors.iter().map(|error| self.syntax_problem(error)).collect();
        problems.dedup_by_key(|problem| problem.line);
        problems
    }

    fn syntax_problem(&self, error: &toml::de::Error) -> Problem {
        let span = error.span().unwrap_or_default();
        let before = self.text.get(..span.start).unwrap_or_default();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let message = format!("this is not valid TOML at column {column}: {}", error.message());
        Problem { line: self.line(&span), message }
    }
}

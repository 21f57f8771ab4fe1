//! Reads TOML tables key by key, collecting problems instead of stopping at the first.
//!
//! A message never quotes the file's raw line, which may hold a secret. It shows the offending
//! value only for keys whose values are not secrets, and even then without a URL's password.

use std::cell::RefCell;
use std::ops::Range;

use agentd_core::text::{closest, printable, resembles_token, shorten, without_url_secrets};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Problem;

/// Keys where people put a secret, by design or by mistake.
const HIDDEN: [&str; 16] = [
    "secret_source",
    "agent",
    "api_key_source",
    "webhook",
    "password_source",
    "notify",
    "email",
    "source",
    "repo_token_source",
    "repo_token_user",
    "env",
    "command",
    "precheck",
    "verify",
    "credentials",
    "profiles",
];

pub struct Document {
    text: String,
    line_starts: Vec<usize>,
    problems: RefCell<Vec<Problem>>,
}

/// A key and its value, to report a problem with later.
#[derive(Clone)]
pub struct Place {
    pub line: usize,
    shown: String,
}

pub struct Table<'a> {
    document: &'a Document,
    entries: &'a DeTable<'a>,
    line: usize,
    title: &'static str,
    asked: Vec<&'static str>,
}

impl Document {
    pub fn new(text: &str) -> Self {
        // TOML keeps CRLF in a string of several lines, where it would break a shell script.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        Self { text, line_starts, problems: RefCell::default() }
    }

    /// Reads the top table. Past a syntax error the keys cannot be trusted, so the problems that
    /// follow from it are not reported.
    pub fn read<T>(&self, read: impl FnOnce(&mut Table) -> T) -> T {
        let (top, errors) = DeTable::parse_recoverable(&self.text);
        let mut syntax: Vec<Problem> =
            errors.iter().map(|error| self.syntax_problem(error)).collect();
        syntax.dedup_by_key(|problem| problem.line);
        let value = self.read_table(top.get_ref(), 1, "the top level", read);
        if !syntax.is_empty() {
            self.problems.replace(syntax);
        }
        value
    }

    pub fn finish<T>(&self, value: T) -> Result<T, Vec<Problem>> {
        let mut problems = self.problems.take();
        problems.sort_by_key(|problem| problem.line);
        if problems.is_empty() { Ok(value) } else { Err(problems) }
    }

    fn syntax_problem(&self, error: &toml::de::Error) -> Problem {
        let span = error.span().unwrap_or_default();
        let before = self.text.get(..span.start).unwrap_or_default();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let message = format!("this is not valid TOML at column {column}: {}", error.message());
        Problem { line: self.line(&span), message }
    }

    fn line(&self, span: &Range<usize>) -> usize {
        self.line_starts.partition_point(|start| *start <= span.start) + 1
    }

    fn report(&self, line: usize, message: &str) {
        self.problems.borrow_mut().push(Problem { line, message: printable(message).into_owned() });
    }

    fn read_table<T>(
        &self,
        entries: &DeTable,
        line: usize,
        title: &'static str,
        read: impl FnOnce(&mut Table) -> T,
    ) -> T {
        let mut table = Table { document: self, entries, line, title, asked: Vec::new() };
        let value = read(&mut table);
        table.report_unknown_keys();
        value
    }
}

impl<'a> Table<'a> {
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// Where `key` stands, or this table if the key is absent.
    pub fn place(&self, key: &str) -> Place {
        let Some(value) = self.entries.get(key) else {
            return Place { line: self.line, shown: self.title.to_owned() };
        };
        let is_mount_source = key == "source" && self.title.contains("mounts");
        let hidden = ["env", "agent.mcp"].contains(&self.title)
            || (HIDDEN.contains(&key) && !is_mount_source);
        let shown = match value.get_ref() {
            _ if hidden => without_assignment(key),
            DeValue::Table(_) | DeValue::Array(_) => key.to_owned(),
            _ => {
                let written =
                    without_assignment(&without_url_secrets(&self.document.text[value.span()]));
                format!("{key} = {}", shorten(&written, 200))
            }
        };
        Place { line: self.document.line(&value.span()), shown }
    }

    pub fn report(&self, place: &Place, problem: &str) {
        self.document.report(place.line, &format!("{}: {problem}", place.shown));
    }

    pub fn refuse(&self, key: &str, problem: &str) {
        self.report(&self.place(key), problem);
    }

    fn take(&mut self, key: &'static str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.asked.push(key);
        self.entries.get(key)
    }

    /// The key's value, or `None` if it is absent or has been reported as wrong.
    pub fn get<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&DeValue) -> Result<T, String>,
    ) -> Option<T> {
        parse(self.take(key)?.get_ref()).map_err(|problem| self.refuse(key, &problem)).ok()
    }

    pub fn text<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.get(key, |value| parse(string(value)?))
    }

    /// Text in which surrounding space means nothing.
    pub fn word<T: std::str::FromStr<Err = String>>(&mut self, key: &'static str) -> Option<T> {
        self.text(key, |text| text.trim().parse())
    }

    pub fn require(&self, keys: &[&str]) {
        for key in keys.iter().filter(|key| !self.has(key)) {
            self.document.report(self.line, &format!("{} needs the key {key}", self.title));
        }
    }

    pub fn table<T>(
        &mut self,
        key: &'static str,
        title: &'static str,
        read: impl FnOnce(&mut Table) -> T,
    ) -> Option<T> {
        let value = self.take(key)?;
        self.nested(key, value, title, read)
    }

    pub fn tables<T>(
        &mut self,
        key: &'static str,
        title: &'static str,
        mut read: impl FnMut(&mut Table) -> Option<T>,
    ) -> Vec<T> {
        match self.take(key).map(Spanned::get_ref) {
            Some(DeValue::Array(items)) => {
                items.iter().filter_map(|item| self.nested(key, item, title, &mut read)?).collect()
            }
            Some(_) => {
                self.refuse(
                    key,
                    &format!("write each entry under its own {title}, with double brackets"),
                );
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    fn nested<T>(
        &self,
        key: &str,
        value: &Spanned<DeValue>,
        title: &'static str,
        read: impl FnOnce(&mut Table) -> T,
    ) -> Option<T> {
        let Some(entries) = value.get_ref().as_table() else {
            self.refuse(key, &expected("a table", value.get_ref()));
            return None;
        };
        Some(self.document.read_table(entries, self.document.line(&value.span()), title, read))
    }

    /// Every entry of a table whose keys the user chooses.
    pub fn entries<T>(
        &mut self,
        mut parse: impl FnMut(&str, &DeValue) -> Result<T, String>,
    ) -> Vec<T> {
        let parsed = self.entries.iter().filter_map(|(key, value)| {
            let key = key.get_ref();
            parse(key, value.get_ref()).map_err(|problem| self.refuse(key, &problem)).ok()
        });
        let parsed = parsed.collect();
        self.ignore_other_keys();
        parsed
    }

    /// Every entry of a table of tables whose names the user chooses.
    pub fn named_tables<T>(
        &mut self,
        title: &'static str,
        mut read: impl FnMut(&mut Table) -> Option<T>,
    ) -> Vec<(String, T)> {
        self.ignore_other_keys();
        let named = self.entries.iter().map(|(name, value)| (name.get_ref(), value));
        named
            .filter_map(|(name, value)| {
                Some((name.trim().to_owned(), self.nested(name, value, title, &mut read)??))
            })
            .collect()
    }

    pub fn ignore_other_keys(&mut self) {
        self.asked.push("*");
    }

    fn report_unknown_keys(&self) {
        if self.asked.contains(&"*") {
            return;
        }
        for key in self.entries.keys().filter(|key| !self.asked.contains(&key.get_ref().as_ref())) {
            let typed = key.get_ref();
            let hint = match closest(typed, self.asked.iter().copied()) {
                Some(likely) => format!("did you mean {likely}?"),
                None => format!("its keys are {}", self.asked.join(", ")),
            };
            let typed = if resembles_token(typed) {
                shorten(typed, 4)
            } else {
                without_assignment(&without_url_secrets(typed)).into()
            };
            let message = format!("unknown key {typed} in {}; {hint}", self.title);
            self.document.report(self.document.line(&key.span()), &message);
        }
    }
}

/// `KEY=value` is how a secret gets typed where a name belongs.
fn without_assignment(text: &str) -> String {
    match text.split_once('=') {
        Some((name, _)) if !name.contains('/') => format!("{name}=***"),
        _ => text.to_owned(),
    }
}

fn expected(what: &str, value: &DeValue) -> String {
    format!("expected {what}, not this {}", value.type_str())
}

pub fn string<'v>(value: &'v DeValue) -> Result<&'v str, String> {
    match value.as_str() {
        Some(text) if text.contains('\0') => Err("text cannot hold a NUL character".into()),
        Some(text) => Ok(text),
        None => Err(expected("text in quotes", value)),
    }
}

pub fn boolean(value: &DeValue) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| expected("true or false, without quotes", value))
}

pub fn whole_number(
    range: std::ops::RangeInclusive<u32>,
) -> impl Fn(&DeValue) -> Result<u32, String> {
    move |value| {
        let number =
            value.as_integer().and_then(|n| u32::from_str_radix(n.as_str(), n.radix()).ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            format!(
                "expected a whole number from {} to {}, without quotes",
                range.start(),
                range.end()
            )
        })
    }
}

pub fn number(range: std::ops::RangeInclusive<f64>) -> impl Fn(&DeValue) -> Result<f64, String> {
    move |value| {
        let written = value
            .as_float()
            .map(|n| n.as_str())
            .or(value.as_integer().filter(|n| n.radix() == 10).map(|n| n.as_str()));
        let number = written.and_then(|number| number.parse().ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            format!("expected a number from {} to {}, without quotes", range.start(), range.end())
        })
    }
}

pub fn strings(value: &DeValue) -> Result<Vec<String>, String> {
    let items = value.as_array().ok_or_else(|| expected("a list in brackets", value))?;
    items.iter().map(|item| string(item.get_ref()).map(str::to_owned)).collect()
}

pub fn argv(value: &DeValue) -> Result<Vec<String>, String> {
    const EXAMPLE: &str =
        r#"write a program and its arguments, such as ["/bin/sh", "-c", "make test"]"#;
    match strings(value) {
        Ok(words) if words.first().is_some_and(|program| !program.trim().is_empty()) => Ok(words),
        Ok(_) => Err(format!("the program is missing; {EXAMPLE}")),
        Err(problem) => Err(format!("{problem}; {EXAMPLE}")),
    }
}

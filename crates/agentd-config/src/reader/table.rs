//! One TOML table. It notes which keys were asked for, and reports the others as unknown.

use std::str::FromStr;

use agentd_core::text::{closest, resembles_token, shorten, without_url_secrets};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Document, Problem};
use super::values::{expected, string};

/// Keys where people put a secret, by design or by mistake.
const SECRET_KEYS: [&str; 16] = [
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

/// A key and its value, to report a problem with later.
#[derive(Clone)]
pub struct Location {
    pub line: usize,
    shown: String,
}

/// Which of a table's values a problem may not show.
#[derive(Clone, Copy)]
enum Hidden {
    SecretKeys,
    SecretKeysExcept(&'static str),
    All,
}

pub struct Table<'a> {
    document: &'a Document,
    entries: &'a DeTable<'a>,
    line: usize,
    /// What problems call this table.
    title: &'static str,
    asked: Vec<&'static str>,
    allows_other_keys: bool,
    hidden: Hidden,
}

/// Gives `read` the top table of `text`.
pub fn read_document<T>(text: &str, read: impl FnOnce(&mut Table) -> T) -> Result<T, Vec<Problem>> {
    let document = Document::new(text);
    let (top, errors) = DeTable::parse_recoverable(&document.text);
    let value = read_table(&document, top.get_ref(), 1, "the top level", read);

    // Past a syntax error the keys cannot be trusted, so the problems that follow from it are not
    // reported.
    let mut problems =
        if errors.is_empty() { document.problems() } else { document.syntax_problems(&errors) };
    problems.sort_by_key(|problem| problem.line);
    if problems.is_empty() { Ok(value) } else { Err(problems) }
}

fn read_table<T>(
    document: &Document,
    entries: &DeTable,
    line: usize,
    title: &'static str,
    read: impl FnOnce(&mut Table) -> T,
) -> T {
    let mut table = Table {
        document,
        entries,
        line,
        title,
        asked: Vec::new(),
        allows_other_keys: false,
        hidden: Hidden::SecretKeys,
    };
    let value = read(&mut table);
    table.report_unknown_keys();
    value
}

impl<'a> Table<'a> {
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub fn has_exactly_one_of(&self, keys: &[&str]) -> bool {
        keys.iter().filter(|key| self.has(key)).count() == 1
    }

    /// Where `key` stands, or this table if the key is absent.
    pub fn location(&self, key: &str) -> Location {
        let Some(value) = self.entries.get(key) else {
            return Location { line: self.line, shown: self.title.to_owned() };
        };

        let shown = match value.get_ref() {
            _ if self.hides(key) => without_assignment(key),
            DeValue::Table(_) | DeValue::Array(_) => key.to_owned(),
            _ => {
                let written =
                    without_assignment(&without_url_secrets(&self.document.text[value.span()]));
                format!("{key} = {}", shorten(&written, 200))
            }
        };
        Location { line: self.document.line(&value.span()), shown }
    }

    fn hides(&self, key: &str) -> bool {
        match self.hidden {
            Hidden::SecretKeys => SECRET_KEYS.contains(&key),
            Hidden::SecretKeysExcept(shown) => key != shown && SECRET_KEYS.contains(&key),
            Hidden::All => true,
        }
    }

    /// For a key that holds no secret here, though it may in other tables.
    pub fn show_value_of(&mut self, key: &'static str) {
        self.hidden = Hidden::SecretKeysExcept(key);
    }

    pub fn report(&self, location: &Location, problem: &str) {
        self.document.report(location.line, &format!("{}: {problem}", location.shown));
    }

    pub fn refuse(&self, key: &str, problem: &str) {
        self.report(&self.location(key), problem);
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
        let value = self.take(key)?;
        self.accept(key, parse(value.get_ref()))
    }

    fn accept<T>(&self, key: &str, parsed: Result<T, String>) -> Option<T> {
        if let Err(problem) = &parsed {
            self.refuse(key, problem);
        }
        parsed.ok()
    }

    pub fn text<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.get(key, |value| parse(string(value)?))
    }

    /// Text in which surrounding space means nothing.
    pub fn word<T: FromStr<Err = String>>(&mut self, key: &'static str) -> Option<T> {
        self.text(key, |text| text.trim().parse())
    }

    /// One of a few words. `remedy` lists them.
    pub fn choice<T: FromStr>(&mut self, key: &'static str, remedy: &str) -> Option<T> {
        self.text(key, |text| text.trim().parse().map_err(|_| remedy.to_owned()))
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
        let line = self.document.line(&value.span());
        Some(read_table(self.document, entries, line, title, read))
    }

    /// Every entry of a table whose keys the user chooses. Any of its values may be a secret.
    pub fn entries<T>(
        &mut self,
        mut parse: impl FnMut(&str, &DeValue) -> Result<T, String>,
    ) -> Vec<T> {
        self.ignore_other_keys();
        self.hidden = Hidden::All;

        let mut parsed = Vec::new();
        for (key, value) in self.entries {
            let key = key.get_ref();
            parsed.extend(self.accept(key, parse(key, value.get_ref())));
        }
        parsed
    }

    /// Every entry of a table of tables whose names the user chooses.
    pub fn named_tables<T>(
        &mut self,
        title: &'static str,
        mut read: impl FnMut(&mut Table) -> Option<T>,
    ) -> Vec<(String, T)> {
        self.ignore_other_keys();

        let mut tables = Vec::new();
        for (name, value) in self.entries {
            let name = name.get_ref();
            if let Some(table) = self.nested(name, value, title, &mut read).flatten() {
                tables.push((name.trim().to_owned(), table));
            }
        }
        tables
    }

    pub fn ignore_other_keys(&mut self) {
        self.allows_other_keys = true;
    }

    fn report_unknown_keys(&self) {
        if self.allows_other_keys {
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

//! A profile's `forge` table.

use std::time::Duration;

use super::location::Location;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub location: Location,
    pub senders: Senders,
    /// Without one, issues start nothing.
    pub label: Option<String>,
    pub poll: Duration,
    pub max_followups: u32,
    pub max_open: u32,
    pub draft: bool,
}

impl Settings {
    pub fn is_label_among(&self, labels: &[String]) -> bool {
        let Some(ours) = &self.label else { return false };
        labels.iter().any(|label| label.to_lowercase() == ours.to_lowercase())
    }
}

/// The logins whose labels, comments and reviews count.
#[derive(Clone, Debug, PartialEq)]
pub struct Senders(Vec<String>);

impl Senders {
    pub fn new(logins: &[String]) -> Result<Self, String> {
        let bare = |login: &String| login.trim().trim_start_matches('@').to_owned();
        let logins: Vec<String> = logins.iter().map(bare).collect();

        if logins.is_empty() || logins.iter().any(|it| it.is_empty() || it.contains('*')) {
            return Err("list each login whose word counts; there are no patterns".into());
        }
        if logins.iter().any(|login| login.contains([' ', ',', '@'])) {
            return Err("write each login in quotes of its own, and no name or mail address".into());
        }
        Ok(Self(logins))
    }

    /// No forge tells two logins apart by their case.
    pub fn include(&self, login: &str) -> bool {
        self.0.iter().any(|sender| sender.eq_ignore_ascii_case(login))
    }

    pub fn logins(&self) -> &[String] {
        &self.0
    }
}

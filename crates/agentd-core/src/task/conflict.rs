//! Tells a session of the conflicts that agentd's merges have left in its clone.

use super::membership::TaskId;
use super::wake::{Cause, Wake};
use crate::text::printable;

const MOST_PATHS: usize = 100;
const OF_TASKS: &str = "The clone has the merged work of these tasks:";
const OF_BRANCHES: &str = "agentd has brought the clone up to date with the remote.";
const CLOSING: &str = "\nThe conflicts are committed, with git's markers where a file can have \
    them. Resolve them, and then do your task. Work that still has markers is not pushed.\n";

/// What one merge has left unresolved.
pub struct Conflict {
    /// What was merged.
    source: String,
    paths: Vec<String>,
}

impl Conflict {
    pub fn with_task(task_id: TaskId, title: Option<&str>, paths: Vec<String>) -> Self {
        let title = title.map(|title| format!(" ({title})")).unwrap_or_default();
        Self { source: format!("task {task_id}{title}"), paths }
    }

    pub fn with_branch(name: &str, paths: Vec<String>) -> Self {
        Self { source: format!("origin/{name}"), paths }
    }

    /// The first hundred, sorted.
    pub fn paths_of(conflicts: &[Self]) -> Vec<String> {
        let mut paths: Vec<_> = conflicts.iter().flat_map(|it| it.paths.iter().cloned()).collect();
        paths.sort();
        paths.dedup();
        paths.truncate(MOST_PATHS);
        paths
    }

    /// `merged` are all the predecessors whose work is in the clone.
    pub fn wake(conflicts: &[Self], merged: &[TaskId], earlier: Option<Wake>) -> Option<Wake> {
        if conflicts.is_empty() {
            return earlier;
        }
        let tasks: Vec<_> = merged.iter().map(TaskId::to_string).collect();
        let opening = format!("{OF_TASKS} {}.", tasks.join(", "));
        Some(Wake { cause: Cause::Conflict, ..Self::added_to(earlier, &opening, conflicts) })
    }

    /// The cause stays if it says whose words the text has.
    pub fn wake_of_follow_up(conflicts: &[Self], earlier: Option<Wake>) -> Option<Wake> {
        if conflicts.is_empty() {
            return earlier;
        }
        let mut wake = Self::added_to(earlier, OF_BRANCHES, conflicts);
        // The built-in agent goes on from these without reading the text.
        if matches!(wake.cause, Cause::Time | Cause::Tasks | Cause::Outage) {
            wake.cause = Cause::Conflict;
        }
        Some(wake)
    }

    fn added_to(earlier: Option<Wake>, opening: &str, conflicts: &[Self]) -> Wake {
        let descriptions: String = conflicts.iter().map(Self::description).collect();
        let note = format!("{opening}\n{descriptions}{CLOSING}");
        let Some(earlier) = earlier else { return Wake::new(Cause::Conflict, note) };

        let own = without_note(&earlier.text).trim_end();
        let text = if own.is_empty() { note } else { format!("{own}\n\n{note}") };
        Wake { text, ..earlier }
    }

    fn description(&self) -> String {
        let mut text = format!("\nMerging {} left conflicts in:\n", self.source);
        for path in self.paths.iter().take(MOST_PATHS) {
            text += &format!("- {}\n", printable(path));
        }
        if self.paths.len() > MOST_PATHS {
            text += &format!("- and {} more\n", self.paths.len() - MOST_PATHS);
        }
        text
    }
}

/// A set-up that is repeated has the wake from its earlier try.
fn without_note(text: &str) -> &str {
    let start = text.rfind(OF_TASKS).max(text.rfind(OF_BRANCHES));
    start.filter(|_| text.ends_with(CLOSING)).map_or(text, |start| &text[..start])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_conflicts_follow_an_earlier_wake_once() {
        let task_id = TaskId::nil();
        let conflicts = [Conflict::with_task(task_id, None, vec!["src/a".into()])];
        let told = |earlier| Conflict::wake(&conflicts, &[task_id], earlier);

        let wake = told(Some(Wake::new(Cause::Message, "hurry"))).unwrap();

        assert_eq!(wake.cause, Cause::Conflict);
        assert!(wake.text.starts_with("hurry\n\n") && wake.text.contains("- src/a\n"));
        assert_eq!(told(Some(wake.clone())), Some(wake));
        assert_eq!(told(told(None)), told(None));
    }

    #[test]
    fn a_follow_up_keeps_its_cause_and_all_of_its_text() {
        let conflicts = [Conflict::with_branch("main", vec!["a".into()])];
        let told = |earlier| Conflict::wake_of_follow_up(&conflicts, earlier);
        let log = format!("{OF_BRANCHES} said the log");

        let wake = told(Some(Wake::new(Cause::Check, &log))).unwrap();

        assert_eq!(wake.cause, Cause::Check);
        assert!(wake.text.starts_with(&log));
        assert!(wake.text.contains("Merging origin/main left conflicts in:\n- a\n"));
        assert_eq!(told(Some(wake.clone())), Some(wake));
        assert_eq!(told(Some(Wake::new(Cause::Outage, "back"))).unwrap().cause, Cause::Conflict);
    }
}

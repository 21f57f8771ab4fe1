//! Tells a session of the conflicts between its predecessors' work.

use super::membership::TaskId;
use super::wake::{Cause, Wake};

const MOST_PATHS: usize = 100;
const OPENING: &str = "The clone has the merged work of these tasks:";

/// What merging one predecessor's work has left unresolved.
pub struct Conflict {
    pub task_id: TaskId,
    pub title: Option<String>,
    pub paths: Vec<String>,
}

impl Conflict {
    /// The first hundred, sorted.
    pub fn paths_of(conflicts: &[Self]) -> Vec<String> {
        let mut paths: Vec<_> = conflicts.iter().flat_map(|it| it.paths.iter().cloned()).collect();
        paths.sort();
        paths.dedup();
        paths.truncate(MOST_PATHS);
        paths
    }

    /// `merged` are all the tasks whose work is in the clone. A set-up that is repeated has the
    /// wake from its earlier try.
    pub fn wake(conflicts: &[Self], merged: &[TaskId], earlier: Option<Wake>) -> Option<Wake> {
        if conflicts.is_empty() {
            return earlier;
        }

        let tasks: Vec<_> = merged.iter().map(TaskId::to_string).collect();
        let mut text = format!("{OPENING} {}.\n", tasks.join(", "));
        for conflict in conflicts {
            text += &conflict.description();
        }
        text += "\nThe conflicts are committed, with git's markers where a file can have them. \
                 Resolve them, and then do your task. Work that still has markers is not pushed.\n";

        let Some(earlier) = earlier else { return Some(Wake::new(Cause::Conflict, text)) };
        let own = earlier.text.split(OPENING).next().unwrap_or_default().trim_end();
        let text = if own.is_empty() { text } else { format!("{own}\n\n{text}") };
        Some(Wake { cause: Cause::Conflict, text, ..earlier })
    }

    fn description(&self) -> String {
        let title = self.title.as_ref().map(|title| format!(" ({title})")).unwrap_or_default();
        let mut text = format!("\nMerging task {}{title} left conflicts in:\n", self.task_id);
        for path in self.paths.iter().take(MOST_PATHS) {
            text += &format!("- {path}\n");
        }
        if self.paths.len() > MOST_PATHS {
            text += &format!("- and {} more\n", self.paths.len() - MOST_PATHS);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_conflicts_follow_an_earlier_wake_once() {
        let task_id = TaskId::nil();
        let conflicts = [Conflict { task_id, title: None, paths: vec!["src/a".into()] }];
        let told = |earlier| Conflict::wake(&conflicts, &[task_id], earlier);

        let wake = told(Some(Wake::new(Cause::Message, "hurry"))).unwrap();

        assert_eq!(wake.cause, Cause::Conflict);
        assert!(wake.text.starts_with("hurry\n\n") && wake.text.contains("- src/a\n"));
        assert_eq!(told(Some(wake.clone())), Some(wake));
        assert_eq!(told(told(None)), told(None));
    }
}

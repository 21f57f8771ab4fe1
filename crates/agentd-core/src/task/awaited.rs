//! Says which tasks another waits for.

use super::membership::TaskId;
use super::state::TaskState;
use crate::text::shorten;

const MOST_NAMED: usize = 3;

pub struct Awaited {
    pub title: String,
    pub state: TaskState,
}

/// A sentence, and whether only the operator can end the wait. `None` stands for a task that is gone.
pub fn describe_awaited<'a>(
    tasks: impl Iterator<Item = (TaskId, Option<&'a Awaited>)>,
    must_succeed: bool,
) -> (String, bool) {
    let mut open = Vec::new();
    for (id, task) in tasks {
        let id = format!("{:.8}", id.to_string());
        let Some(Awaited { title, state }) = task else {
            if must_succeed {
                return (
                    format!("task {id}, whose records are gone; agentd stop ends the wait"),
                    true,
                );
            }
            continue;
        };

        let name = format!("{id} ({})", shorten(title, 40));
        if state.is_open() {
            open.push(name);
        } else if must_succeed && *state != TaskState::Done {
            let how = if *state == TaskState::Failed { "has failed" } else { "was stopped" };
            return (format!("a retry of task {name}, which {how}: agentd retry {id}"), true);
        }
    }

    let more = open.split_off(open.len().min(MOST_NAMED)).len();
    let text = match open.len() {
        0 => "nothing more, and is about to start".to_owned(),
        1 => format!("task {}", open[0]),
        _ if more == 0 => format!("tasks {}", open.join(", ")),
        _ => format!("tasks {} and {more} more", open.join(", ")),
    };
    (text, false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(states: &[TaskState], must_succeed: bool) -> (String, bool) {
        let tasks: Vec<_> =
            states.iter().map(|&state| Awaited { title: "t".into(), state }).collect();
        describe_awaited(tasks.iter().map(|task| (TaskId::nil(), Some(task))), must_succeed)
    }

    #[test]
    fn a_failure_holds_a_follower_and_not_a_parent() {
        let states = [TaskState::Done, TaskState::Running, TaskState::Failed];
        let retry = "a retry of task 00000000 (t), which has failed: agentd retry 00000000";
        assert_eq!(describe(&states, true), (retry.into(), true));
        assert_eq!(describe(&states, false), ("task 00000000 (t)".into(), false));
    }

    #[test]
    fn a_long_list_is_cut() {
        assert!(describe(&[TaskState::Queued; 5], true).0.ends_with("(t) and 2 more"));
    }
}

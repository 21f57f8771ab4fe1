//! Finds which of a backlog's tasks are new and what each follows, or else all that is wrong with it.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use agentd_core::backlog::find_cycle;
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;
use agentd_core::text::{closest, shorten};
use agentd_protocol::api::BacklogTask;

use crate::queue::MAX_PREDECESSORS;

/// Looking for more would hold up the intake, and nobody would read them.
pub const MOST_PROBLEMS: usize = 100;

pub struct Planned {
    pub id: TaskId,
    pub is_new: bool,
    pub after: Vec<TaskId>,
}

/// `runs` are what `tasks` would become, or why they cannot. `earlier` are the sessions with their
/// keys, oldest first.
pub fn plan(
    tasks: &[BacklogTask],
    runs: &[Result<Summary, String>],
    earlier: &[Summary],
) -> Result<Vec<Planned>, Vec<String>> {
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (place, task) in tasks.iter().enumerate() {
        places.entry(task.key.trim()).or_default().push(place);
    }
    let known = earlier.iter().rev().map(|it| (Key::of(it), it)).collect();
    let order = vec![Vec::new(); tasks.len()];
    let mut planner = Planner { tasks, runs, known, places, order, problems: Vec::new() };

    let plan = (0..tasks.len()).filter_map(|place| planner.plan_task(place)).collect();
    planner.note_cycles();
    if planner.problems.is_empty() { Ok(plan) } else { Err(planner.problems) }
}

/// A key counts for its profile and its repository.
#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    key: &'a str,
    profile: &'a str,
    repo: &'a str,
}

impl<'a> Key<'a> {
    fn of(summary: &'a Summary) -> Self {
        Self::beside(summary, summary.work_unit.as_deref().unwrap_or_default())
    }

    fn beside(summary: &'a Summary, key: &'a str) -> Self {
        Self { key, profile: summary.profile.as_str(), repo: summary.repo_url.as_str() }
    }
}

/// A task is named by its place in `tasks`. Where a method returns `None`, a problem is noted for
/// that task or another.
struct Planner<'a> {
    tasks: &'a [BacklogTask],
    runs: &'a [Result<Summary, String>],
    known: HashMap<Key<'a>, &'a Summary>,
    /// The tasks with each key.
    places: HashMap<&'a str, Vec<usize>>,
    /// The tasks that each follows.
    order: Vec<Vec<usize>>,
    problems: Vec<String>,
}

impl<'a> Planner<'a> {
    fn plan_task(&mut self, place: usize) -> Option<Planned> {
        if let Err(problem) = &self.runs[place] {
            self.note(place, problem);
        } else if self.find_beside(place, self.key(place)) != Some(place) {
            self.note(place, "the backlog has this key twice; rename one");
        }
        let after = self.predecessors(place);

        let known = self.known_as(place, self.key(place));
        let change = known.and_then(|known| change_to(known, self.run(place)?, after.as_deref()));
        if let Some(problem) = change {
            self.note(place, problem);
        }
        Some(Planned { id: self.id(place)?, is_new: known.is_none(), after: after? })
    }

    fn predecessors(&mut self, place: usize) -> Option<Vec<TaskId>> {
        let keys = &self.tasks[place].after;
        if keys.len() > MAX_PREDECESSORS {
            self.note(place, format!("it may follow at most {MAX_PREDECESSORS} others"));
            return None;
        }

        // Each is looked up, even after one has failed.
        let found: Vec<_> = keys.iter().map(|key| self.predecessor(place, key.trim())).collect();
        let mut after: Vec<TaskId> = found.into_iter().collect::<Option<_>>()?;
        let mut seen = HashSet::new();
        after.retain(|id| seen.insert(*id));
        Some(after)
    }

    fn predecessor(&mut self, place: usize, key: &'a str) -> Option<TaskId> {
        if self.is_full() {
            return None;
        }
        let problem = match (self.find_beside(place, key), self.with_key(key)) {
            (Some(other), _) | (None, &[other]) => {
                self.order[place].push(other);
                return self.id(other);
            }
            (None, []) => match self.known_as(place, key) {
                Some(earlier) => return Some(earlier.task_id()),
                None if self.run(place).is_none() && self.is_known_anywhere(key) => return None,
                None => unknown_key(key, self.tasks),
            },
            (None, _) if self.run(place).is_none() => return None,
            (None, _) => format!("several tasks have the key {key:?} of after; rename one"),
        };
        self.note(place, problem);
        None
    }

    fn note_cycles(&mut self) {
        while !self.is_full()
            && let Some(cycle) = find_cycle(&self.order)
        {
            let keys: Vec<&str> = cycle.iter().map(|place| self.key(*place)).collect();
            let keys = keys.join(" after ");
            self.problems.push(format!("a cycle: {}; take one out of after", shorten(&keys, 1000)));
            self.order[cycle[0]].retain(|other| *other != cycle[1]);
        }
    }

    fn note(&mut self, place: usize, problem: impl Display) {
        if !self.is_full() {
            self.problems.push(format!("task {:?}: {problem}", shorten(self.key(place), 100)));
        }
    }

    fn is_full(&self) -> bool {
        self.problems.len() == MOST_PROBLEMS
    }

    fn key(&self, place: usize) -> &'a str {
        self.tasks[place].key.trim()
    }

    fn run(&self, place: usize) -> Option<&'a Summary> {
        self.runs[place].as_ref().ok()
    }

    fn id(&self, place: usize) -> Option<TaskId> {
        self.known_as(place, self.key(place)).or(self.run(place)).map(Summary::task_id)
    }

    fn with_key(&self, key: &str) -> &[usize] {
        self.places.get(key).map_or(&[], Vec::as_slice)
    }

    /// The backlog's first task with `key`, for the profile and the repository of `place`.
    fn find_beside(&self, place: usize, key: &str) -> Option<usize> {
        let wanted = Key::beside(self.run(place)?, key);
        let is_wanted = |other: &usize| self.run(*other).is_some_and(|it| Key::of(it) == wanted);
        self.with_key(key).iter().copied().find(is_wanted)
    }

    /// The same among the tasks that were added before.
    fn known_as(&self, place: usize, key: &'a str) -> Option<&'a Summary> {
        self.known.get(&Key::beside(self.run(place)?, key)).copied()
    }

    fn is_known_anywhere(&self, key: &str) -> bool {
        self.known.keys().any(|known| known.key == key)
    }
}

/// Why `run` cannot stand for the task that is `known` by its key.
fn change_to(known: &Summary, run: &Summary, after: Option<&[TaskId]>) -> Option<String> {
    let id = known.task_id().to_string();
    if !words(known).eq(words(run)) {
        return Some(format!(
            "task {id:.8} has this key and another request; choose a new key, or send the change \
             with agentd say {id:.8}"
        ));
    }

    // Once the task has run, its order no longer matters, and its predecessors may be pruned.
    let set = |tasks: &[TaskId]| tasks.iter().copied().collect::<HashSet<_>>();
    (known.result.is_none() && set(&known.task.after) != set(after?)).then(|| {
        format!(
            "task {id:.8} has this key and another after; choose a new key, and end that task with \
             agentd stop {id:.8}"
        )
    })
}

fn words(summary: &Summary) -> impl Iterator<Item = &str> {
    summary.request.iter().flat_map(|text| text.split_whitespace())
}

fn unknown_key(key: &str, tasks: &[BacklogTask]) -> String {
    let remedy = match closest(key, tasks.iter().map(|task| task.key.trim())) {
        Some(likely) => format!("did you mean {likely}?"),
        None => "add that task, or take it out".into(),
    };
    format!("after names the unknown key {:?}; {remedy}", shorten(key, 100))
}

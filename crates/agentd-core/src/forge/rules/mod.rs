//! What follows for one thread from how things stand. Deciding again on the same facts adds nothing.
//!
//! ```text
//! take note ─▶ end the task, or else start it, or else wake it ─▶ tell the forge
//! ```

mod decision;
mod endings;
mod feedback;
mod starts;
mod telling;
#[cfg(test)]
mod tests;

pub use decision::Context;
use decision::Decision;

use super::facts::Facts;
use super::standing::Standing;
use super::thread::Thread;

/// `standing` is `None` without a task, or once its records are gone. It was read before `facts`.
/// Without `facts`, the forge is only told how the task stands.
pub fn decide(
    thread: Thread,
    standing: Option<&Standing>,
    facts: Option<&Facts>,
    context: &Context,
) -> Thread {
    let mut decision = Decision::new(thread, standing, context);
    let mut has_moved_task = false;
    if let Some(facts) = facts {
        let was_wanted = decision.thread.issue.is_wanted;
        starts::note_issue(&mut decision, facts);
        feedback::note_pull(&mut decision, facts);

        has_moved_task = endings::end(&mut decision, facts, was_wanted)
            || starts::start(&mut decision, facts)
            || feedback::wake(&mut decision, facts);
    }

    telling::post_comments(&mut decision);
    // Else `standing` is about to change, which brings another decision.
    if !has_moved_task {
        telling::update_status(&mut decision);
    }
    decision.finish(has_moved_task)
}

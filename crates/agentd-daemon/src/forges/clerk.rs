//! Attends to one thread: reads, decides, stores the decision, and only then acts on it.

use agentd_core::forge::{Context, Key, Progress, Standing, Thread, decide};
use anyhow::Result;
use uuid::Uuid;

use super::agenda::{Agenda, Item};
use super::performer::perform;
use super::site::Site;
use super::{reader, standing};
use crate::refusal::Refusal;

/// Says whether it has come to an end. If not, an action waits for the task. `item` is left as
/// another try needs it.
pub async fn attend(
    site: Site<'_>,
    agenda: &mut Agenda,
    key: Key,
    item: &mut Item,
) -> Result<bool> {
    let mut thread = agenda.get_or_new(key)?;
    if !act(site, agenda, &mut thread).await? {
        return Ok(false);
    }

    let standing = match thread.task.or(item.task) {
        Some(task) => standing::read(site, task, &thread).await?,
        None => None,
    };
    let digest = standing.as_ref().map(Standing::digest).unwrap_or_default();
    if digest == thread.last_standing && !item.is_stale {
        return Ok(true);
    }
    if let Some(standing) = &standing {
        thread.follow(standing);
    }

    let task_is = |test: fn(&Progress) -> bool| standing.iter().any(|it| test(&it.progress));
    let mut facts = None;
    let mut head_read = Ok(());
    if item.is_stale || task_is(Progress::listens) {
        let facts = facts.insert(reader::read(site, &thread, task_is(Progress::is_open)).await?);
        // A failure here must not keep a review or a merge from the task.
        if task_is(Progress::is_in_review) {
            head_read = reader::read_head(site, &thread, facts).await;
        }
    }

    let context =
        Context { settings: site.settings, may_start: site.may_start(), id: Uuid::new_v4() };
    thread = decide(thread, standing.as_ref(), facts.as_ref(), &context);
    if !thread.is_blank() {
        agenda.put(&thread).await?;
    }
    item.is_stale = head_read.is_err();

    let is_done = act(site, agenda, &mut thread).await?;
    head_read.map(|()| is_done)
}

async fn act(site: Site<'_>, agenda: &mut Agenda, thread: &mut Thread) -> Result<bool> {
    while let Some(action) = thread.due.first().cloned() {
        let performed = perform(site, thread, action).await;
        match &performed {
            Ok(true) => drop(thread.due.remove(0)),
            Err(error) if is_final(error) => thread.give_up_action(),
            _ => return performed,
        }
        agenda.put(thread).await?;
        performed?;
    }
    Ok(true)
}

/// What will be refused again must not keep a merge or a review from the task.
fn is_final(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(agentd_forge::Error::Refused(_)))
        || matches!(error.downcast_ref(), Some(Refusal::Invalid(_) | Refusal::Unknown(_)))
}

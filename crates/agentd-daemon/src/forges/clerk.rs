//! Attends to one thread: reads, decides, stores the decision, and only then acts on it.

use agentd_core::forge::{Context, Key, Thread, decide};
use anyhow::Result;
use uuid::Uuid;

use super::agenda::{Agenda, Item};
use super::performer::perform;
use super::site::Site;
use super::{reader, standing};
use crate::refusal::Refusal;

/// Says whether it has come to an end. If not, an action waits for the task.
pub async fn attend(site: Site<'_>, agenda: &mut Agenda, key: Key, item: Item) -> Result<bool> {
    let mut thread = agenda.get_or_new(key)?;
    if !act(site, agenda, &mut thread).await? {
        return Ok(false);
    }

    // An issue may have had a task before the one that it has now.
    let standing = match thread.task.or(item.task) {
        Some(task) => standing::read(site, task).await?,
        None => None,
    };
    let has_changed =
        standing.as_ref().map(|it| it.digest()).unwrap_or_default() != thread.last_standing;
    if !has_changed && !item.is_stale {
        return Ok(true);
    }

    if let Some(standing) = &standing {
        thread.follow(standing);
    }
    let mut facts = None;
    if item.is_stale || standing.as_ref().is_some_and(|it| it.progress.listens()) {
        facts = Some(reader::read(site, &thread, standing.as_ref()).await?);
    }
    let context =
        Context { settings: site.settings, may_start: site.may_start(), id: Uuid::new_v4() };
    thread = decide(thread, standing.as_ref(), facts.as_ref(), &context);

    if !thread.is_blank() {
        agenda.put(&thread).await?;
    }
    act(site, agenda, &mut thread).await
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

//! One look: finds the threads on which something may have happened, in as few requests as it can.

use agentd_core::forge::{Change, CheckState, Key, Probe, Rotation, Subject, Thread, ThreadPull};
use anyhow::Result;

use super::agenda::Agenda;
use super::reader::checks_of;
use super::site::Site;
use crate::store::threads::{Cursor, ThreadStore};

pub struct Lookout {
    cursor: Option<Cursor>,
    stored_cursor: Option<Cursor>,
    rotation: Rotation,
}

impl Lookout {
    pub fn new(store: &ThreadStore) -> Self {
        let cursor = store.cursor();
        Self { stored_cursor: cursor.clone(), cursor, rotation: Rotation::default() }
    }

    pub async fn list_changes(&mut self, site: Site<'_>, agenda: &mut Agenda) -> Result<()> {
        let looked_for = format!("{:?} {:?}", site.settings.label, site.settings.senders.logins());
        let cursor = self.cursor.as_ref().filter(|cursor| cursor.looked_for == looked_for);
        let listing = match cursor {
            Some(cursor) => site.forge().changes(cursor.time).await?,
            None => site.forge().labelled(site.settings.label.as_deref()).await?,
        };

        let may_start = site.may_start();
        let closed_issue = |change: &Change| match change.subject {
            Subject::Issue(number) if !change.is_open => Some(number),
            _ => None,
        };
        let closed: Vec<u64> = listing.changed.iter().filter_map(closed_issue).collect();
        let is_affected = |thread: &&Thread| {
            cursor.is_none()
                || closed.iter().any(|issue| thread.is_blocked_by(*issue))
                || (thread.waits_for_intake() && may_start)
        };
        let mut stale: Vec<Key> = agenda.active().filter(is_affected).map(|it| it.key).collect();
        for change in &listing.changed {
            stale.extend(key_of(change, site, &agenda.store)?);
        }

        // New issues come first, oldest first. The others are mostly listed for agentd's own writes.
        stale.sort_by_cached_key(|key| (agenda.store.has(*key), *key));
        stale.into_iter().for_each(|key| agenda.note_stale(key));
        self.cursor = Some(Cursor { time: listing.cursor, looked_for });
        Ok(())
    }

    /// Asks about every pending check, and about `turns` of the things that no list shows.
    pub async fn probe(&mut self, site: Site<'_>, agenda: &mut Agenda, turns: usize) -> Result<()> {
        let mut probes: Vec<Probe> = agenda.active().filter_map(Probe::of_pending_checks).collect();
        for _ in 0..turns {
            let next = self.rotation.next(agenda.active().flat_map(Probe::all_of));
            probes.extend(next.filter(|next| !probes.contains(next)));
        }

        for probe in probes {
            match probe {
                Probe::Base(base) => probe_base(site, agenda, &base).await?,
                Probe::Checks(key, head) => probe_checks(site, agenda, key, &head).await?,
                Probe::Blockers(issue) => {
                    if site.forge().blockers(issue).await?.is_empty() {
                        agenda.note_stale(Key::Issue(issue));
                    }
                }
            }
        }
        Ok(())
    }

    /// Not while a change that it has passed is unread, so that the next daemon lists that again.
    pub async fn store_cursor(&mut self, agenda: &Agenda) -> Result<()> {
        if let Some(cursor) = &self.cursor
            && self.cursor != self.stored_cursor
            && !agenda.has_stale()
        {
            agenda.store.put_cursor(cursor.clone()).await?;
            self.stored_cursor.clone_from(&self.cursor);
        }
        Ok(())
    }
}

/// `None` if it is nothing to this profile.
fn key_of(change: &Change, site: Site, store: &ThreadStore) -> Result<Option<Key>> {
    match change.subject {
        Subject::Pull(number) => store.key_of_pull(number),
        Subject::Issue(number) => {
            let is_labelled = change.is_open && site.settings.is_label_among(&change.labels);
            Ok((is_labelled || store.has(Key::Issue(number))).then_some(Key::Issue(number)))
        }
    }
}

async fn probe_checks(site: Site<'_>, agenda: &mut Agenda, key: Key, head: &str) -> Result<()> {
    let checks = checks_of(site, head).await?;
    let mut thread = agenda.get_or_new(key)?;
    let Some(pull) = &mut thread.pull else { return Ok(()) };

    if checks.iter().any(|check| pull.is_new_failure(head, check)) {
        agenda.note_stale(key);
        return Ok(());
    }
    pull.has_pending_checks = checks.iter().any(|check| check.state == CheckState::Pending);
    agenda.put(&thread).await
}

/// One fetch serves every pull request of the base.
async fn probe_base(site: Site<'_>, agenda: &mut Agenda, base: &str) -> Result<()> {
    let Some(head) = site.forge().head_of(base).await? else { return Ok(()) };
    let is_untested = |pull: &ThreadPull| {
        pull.base.as_deref() == Some(base) && pull.tested_base.as_ref() != Some(&head)
    };
    let untested =
        agenda.active().filter(|thread| thread.pull_in_review().is_some_and(is_untested));
    let threads: Vec<Thread> = untested.cloned().collect();
    if threads.is_empty() {
        return Ok(());
    }

    let branches = threads.iter().flat_map(|thread| &thread.pull).map(|pull| pull.branch.as_str());
    let conflicts = site.conflicts(&Vec::from_iter(branches), base).await?;
    for (mut thread, paths) in threads.into_iter().zip(conflicts) {
        match &mut thread.pull {
            Some(pull) if paths.is_empty() => {
                pull.tested_base = Some(head.clone());
                agenda.put(&thread).await?;
            }
            _ => agenda.note_stale(thread.key),
        }
    }
    Ok(())
}

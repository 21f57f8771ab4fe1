//! Fires schedules into the intake.

use std::collections::HashMap;
use std::sync::Arc;

use agentd_config::Profile;
use agentd_core::admission::{Overlap, skip_cause};
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::schedule::Timetable;
use agentd_core::summary::Trigger;
use agentd_git::Cache;
use agentd_protocol::api::{RunRequest, SkippedFire};
use anyhow::{Result, anyhow, bail, ensure};
use chrono::{DateTime, Utc};
use tokio::sync::Mutex;

use super::skipped::note_skipped;
use crate::background::keep_trying;
use crate::clock::sleep_until;
use crate::config::CurrentConfig;
use crate::credentials;
use crate::forges::Forges;
use crate::queue::{Intake, Queue};
use crate::store::ledger::{Ledger, TaskIndex};
use crate::store::pauses::Pauses;

pub struct Scheduler {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub pauses: Arc<Pauses>,
    pub cache: Arc<Cache>,
    pub queue: Arc<Queue>,
    pub intake: Arc<Intake>,
    pub forges: Arc<Forges>,
}

/// Held while a profile's fire is decided, so that a slow remote cannot make two overtake each other.
type Turn = Arc<Mutex<()>>;

impl Scheduler {
    pub async fn run(self: &Arc<Self>) {
        let mut configs = self.config.subscribe();
        let mut turns: HashMap<ProfileName, Turn> = HashMap::new();
        let mut timetable = self.timetable(Utc::now()).await;
        loop {
            let wake = timetable.next_wake();
            let was_reloaded = tokio::select! {
                () = sleep_until(wake.unwrap_or_default()), if wake.is_some() => false,
                _ = configs.changed() => true,
            };

            let now = Utc::now();
            let due = timetable.take_due(now);
            if let Err(error) = self.ledger.note_fires(due.clone()).await {
                let cause = format!("{error:#}");
                tracing::warn!(
                    event = "scheduler.not_noted",
                    cause,
                    "cannot note the time of a fire"
                );
            }
            for (name, time) in due {
                let turn = Arc::clone(turns.entry(name.clone()).or_default());
                tokio::spawn(Arc::clone(self).fire_or_skip(name, time, turn));
            }

            // From the last look at the clock, so that a reload loses no fire.
            if was_reloaded {
                timetable = self.timetable(now).await;
            }
        }
    }

    async fn timetable(&self, from: DateTime<Utc>) -> Timetable<ProfileName> {
        let config = self.config.get();
        let last_fires = self.ledger.last_fires().await.unwrap_or_default();
        let schedules = config.profiles.iter().filter_map(|profile| {
            let last_fire = last_fires.get(&profile.name).copied();
            Some((profile.name.clone(), profile.schedule.clone()?, last_fire))
        });
        Timetable::new(schedules, from)
    }

    async fn fire_or_skip(self: Arc<Self>, profile: ProfileName, time: DateTime<Utc>, turn: Turn) {
        let fired = match turn.try_lock() {
            Ok(_turn) => self.fire(&profile).await,
            Err(_) => Err(anyhow!("the last fire is still asking the remote")),
        };
        if let Err(cause) = fired {
            let fire = SkippedFire { profile, timestamp: time.into(), cause: format!("{cause:#}") };
            note_skipped(&self.ledger, fire).await;
        }
    }

    /// The error is the cause for which the fire is skipped.
    async fn fire(&self, name: &ProfileName) -> Result<()> {
        let config = self.config.get();
        let profile = config.profile(name.as_str()).map_err(anyhow::Error::msg)?;
        ensure!(!self.pauses.holds(name), "the schedule is paused");
        let fires = self.queue.fires(name);
        if let Some(cause) = skip_cause(profile.overlap, fires.one_waits, fires.one_runs) {
            bail!(cause);
        }
        if profile.overlap != Overlap::Allow {
            let is_parked = TaskIndex(&self.ledger).has_parked_fire(name).await?;
            ensure!(!is_parked, "the last fire's task is parked, and goes on by itself");
        }

        if let Some(forge) = &profile.forge {
            let open = self.forges.count_open(profile).await?;
            ensure!(
                open < forge.max_open as usize,
                "{open} of its pull requests are open, and max_open is {}",
                forge.max_open
            );
        }

        // The id keeps a second try from making a second run.
        let session_id = Some(SessionId::new_v4());
        let request = RunRequest { session_id, profile: name.to_string(), ..RunRequest::default() };
        // If the remote cannot be asked, the run goes ahead and records the failure.
        if profile.skip_unchanged
            && let Ok(Some(commit)) = self.unchanged_commit(profile, &request).await
        {
            bail!(
                "the repository is unchanged: it is still at {commit:.12}, as in the last success"
            );
        }
        let submit = || async { Ok(self.intake.submit(request.clone(), Trigger::Schedule).await?) };
        keep_trying(submit).await.map(drop)
    }

    async fn unchanged_commit(
        &self,
        profile: &Profile,
        request: &RunRequest,
    ) -> Result<Option<String>> {
        let run = self.intake.summarize(request, Trigger::Schedule)?;
        let Some(last) = self.ledger.last_successful_commit(&run).await? else { return Ok(None) };
        let lease =
            self.cache.lease(&profile.name, credentials::remote(profile, &run.repo_url)?)?;
        let current = lease.resolve(run.git_ref.as_ref()).await?.commit;
        Ok(current.filter(|commit| *commit == last))
    }
}

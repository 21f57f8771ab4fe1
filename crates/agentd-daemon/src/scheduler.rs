//! Fires schedules into the intake.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::Profile;
use agentd_core::admission::skip_cause;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::schedule::Timetable;
use agentd_core::summary::Trigger;
use agentd_protocol::api::{RunRequest, SkippedFire};
use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Mutex;

use super::background::keep_trying;
use super::{Daemon, credentials};

pub async fn run(daemon: &Arc<Daemon>) {
    let (mut configs, mut now) = (daemon.config.subscribe(), Utc::now());
    let mut turns: HashMap<ProfileName, Arc<Mutex<()>>> = HashMap::new();
    loop {
        let config = Arc::clone(&configs.borrow_and_update());
        let last_fires = daemon.ledger.last_fires().await.unwrap_or_default();
        let schedules = config.profiles.iter().filter_map(|profile| {
            Some((
                profile.name.clone(),
                profile.schedule.clone()?,
                last_fires.get(&profile.name).copied(),
            ))
        });
        // From the last look at the clock, so that a reload loses no fire.
        let mut timetable = Timetable::new(schedules, now);
        let mut is_current = true;
        while is_current {
            let wake = timetable.next_wake();
            tokio::select! {
                () = sleep_until(wake.unwrap_or_default()), if wake.is_some() => {}
                _ = configs.changed() => is_current = false,
            }
            now = Utc::now();
            let due = timetable.take_due(now);
            if let Err(error) = daemon.ledger.note_fires(due.clone()).await {
                tracing::warn!(
                    event = "scheduler.not_noted",
                    cause = format!("{error:#}"),
                    "cannot note the time of a fire"
                );
            }
            for (name, time) in due {
                let turn = Arc::clone(turns.entry(name.clone()).or_default());
                tokio::spawn(fire_or_skip(Arc::clone(daemon), name, time, turn));
            }
        }
    }
}

/// `turn` is held while a fire is decided, so that a slow remote cannot make two overtake each
/// other.
async fn fire_or_skip(
    daemon: Arc<Daemon>,
    profile: ProfileName,
    time: DateTime<Utc>,
    turn: Arc<Mutex<()>>,
) {
    let fired = match turn.try_lock() {
        Ok(_turn) => fire(&daemon, &profile).await,
        Err(_) => Err(anyhow::anyhow!("the last fire is still asking the remote")),
    };
    if let Err(cause) = fired {
        daemon
            .note_skipped(SkippedFire {
                profile,
                timestamp: time.into(),
                cause: format!("{cause:#}"),
            })
            .await;
    }
}

/// The error is the cause for which the fire is skipped.
async fn fire(daemon: &Arc<Daemon>, name: &ProfileName) -> Result<()> {
    let config = daemon.config();
    let profile = config.profile(name.as_str()).map_err(anyhow::Error::msg)?;
    anyhow::ensure!(!daemon.is_paused(name), "the schedule is paused");
    let request = RunRequest { profile: name.to_string(), ..RunRequest::default() };
    let (one_waits, one_runs) = daemon.board.fires(name);
    if let Some(cause) = skip_cause(profile.overlap, one_waits, one_runs) {
        bail!(cause);
    }
    // If the remote cannot be asked, the run goes ahead and records the failure.
    if profile.skip_unchanged
        && let Ok(Some(commit)) = unchanged_commit(daemon, profile, &request).await
    {
        bail!("the repository is unchanged: it is still at {commit:.12}, as in the last success");
    }
    // The id keeps a second try from making a second run.
    let request = RunRequest { session_id: Some(SessionId::new_v4()), ..request };
    keep_trying(|| async { Ok(daemon.submit(request.clone(), Trigger::Schedule).await?) }).await?;
    Ok(())
}

async fn unchanged_commit(
    daemon: &Daemon,
    profile: &Profile,
    request: &RunRequest,
) -> Result<Option<String>> {
    let run = daemon.summarize(request, Trigger::Schedule)?;
    let Some(last) = daemon.ledger.last_successful_commit(&run).await? else { return Ok(None) };
    let lease = daemon.cache.lease(&profile.name, credentials::remote(profile, &run.repo_url)?)?;
    Ok(lease.resolve(run.git_ref.as_ref()).await?.commit.filter(|commit| *commit == last))
}

impl Daemon {
    pub(super) async fn note_skipped(&self, fire: SkippedFire) {
        tracing::info!(
            event = "scheduler.fire_skipped", profile = %fire.profile, cause = fire.cause,
            "fire skipped"
        );
        if let Err(error) = self.ledger.note_skipped(fire).await {
            tracing::warn!(
                event = "scheduler.not_noted",
                cause = format!("{error:#}"),
                "cannot note a skipped fire"
            );
        }
    }
}

/// May return early, as it does when there is no descriptor for an alarm.
async fn sleep_until(time: DateTime<Utc>) {
    if alarm_at(time).await.is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Goes by the wall clock, so time in suspend counts, and rings early if that clock is set.
async fn alarm_at(time: DateTime<Utc>) -> Result<()> {
    let timer =
        TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
    let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
    timer.set(Expiration::OneShot(TimeSpec::new(time.timestamp(), 0)), flags)?;
    // SAFETY: the borrow keeps the descriptor open for as long as it is registered.
    let ringing = unsafe { AsyncFd::register_with_interest(timer.as_fd(), Interest::READABLE) };
    ringing.map_err(std::io::Error::from)?.readable().await?.retain_ready();
    Ok(())
}

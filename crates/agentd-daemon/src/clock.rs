//! The wall clock.

use std::os::fd::AsFd;
use std::time::Duration;

use agentd_core::units::Timestamp;
use anyhow::Result;
use chrono::{DateTime, Utc};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub fn now() -> Timestamp {
    Utc::now().into()
}

/// May return early, as it does when there is no descriptor for an alarm.
pub async fn sleep_until(time: DateTime<Utc>) {
    if alarm_at(time).await.is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Goes by the wall clock, so time in suspend counts, and rings early if that clock is set.
async fn alarm_at(time: DateTime<Utc>) -> Result<()> {
    let timer =
        TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
    let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
    let time = TimeSpec::new(time.timestamp(), time.timestamp_subsec_nanos().into());
    timer.set(Expiration::OneShot(time), flags)?;
    // SAFETY: the borrow keeps the descriptor open for as long as it is registered.
    let ringing = unsafe { AsyncFd::register_with_interest(timer.as_fd(), Interest::READABLE) };
    ringing.map_err(std::io::Error::from)?.readable().await?.retain_ready();
    Ok(())
}

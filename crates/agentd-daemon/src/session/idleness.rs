//! Notices a session that has gone quiet.

use std::sync::Arc;
use std::time::Instant;

use agentd_core::lifecycle::Phase;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::units::LONGEST;
use humantime::format_duration;

use super::Session;

impl Session {
    /// Reports a stall on the way, and returns at `idle_timeout`. Waiting for a person is not
    /// idling.
    pub(super) fn idle_for_too_long(&self) -> impl Future<Output = Ending> + use<> {
        let profile = self.profile().ok().filter(|_| self.entry.phase == Phase::Running);
        let stalled_after = profile.map_or(LONGEST, |profile| profile.stalled_after);
        let limit = profile.and_then(|profile| profile.idle_timeout).unwrap_or(LONGEST);
        let (daemon, live, last_sign, id) = (
            Arc::clone(&self.daemon),
            Arc::clone(&self.live),
            Arc::clone(&self.last_sign_of_life),
            self.id(),
        );
        *last_sign.lock().unwrap() = Instant::now();
        async move {
            loop {
                let status = live.status.borrow().clone();
                if !daemon.waits_of(id, &status).is_empty() {
                    *last_sign.lock().unwrap() = Instant::now();
                }
                let idle = last_sign.lock().unwrap().elapsed();
                if idle >= limit {
                    let reason = format!(
                        "there was no output and no traffic for {}, the idle_timeout",
                        format_duration(limit)
                    );
                    return Ending::because(Outcome::TimedOut, reason);
                }
                let is_stalled = idle >= stalled_after;
                live.status.send_if_modified(|status| {
                    std::mem::replace(&mut status.is_stalled, is_stalled) != is_stalled
                });
                if let Some(talk) = status.talk.filter(|_| is_stalled) {
                    talk.note_stall(format!(
                        "stalled: there has been no output and no traffic for {}",
                        format_duration(stalled_after)
                    ));
                }
                let next = if is_stalled { stalled_after } else { stalled_after - idle };
                tokio::time::sleep(next.min(limit - idle)).await;
            }
        }
    }
}

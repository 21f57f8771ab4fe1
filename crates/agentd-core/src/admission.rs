//! Which queued runs start, and which fires join the queue at all.

use std::collections::HashMap;
use std::time::Duration;

use crate::names::{ProfileName, SessionId};
use crate::repo::RepoUrl;
use crate::task::TaskId;
use crate::units::Timestamp;

/// More runs than this are refused.
pub const QUEUE_LIMIT: usize = 10_000;

/// More sessions than this, queued or held, are refused.
pub const OPEN_LIMIT: usize = 100_000;

/// With this many containers that only wait, no new task starts.
pub const RESTING_LIMIT: usize = 100;

/// What a fire does while the last one still runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Overlap {
    #[default]
    Allow,
    Skip,
    Queue,
}

/// A run that is queued or running, as far as admission cares.
#[derive(Clone, Debug)]
pub struct Claim {
    pub id: SessionId,
    pub task: TaskId,
    pub profile: ProfileName,
    /// The profile's `max_sessions`.
    pub profile_limit: Option<usize>,
    /// Set for a fire of the profile's schedule.
    pub overlap: Option<Overlap>,
    /// A retry waits until then.
    pub not_before: Option<Timestamp>,
    /// It carries on work that has begun, or a parent waits for it, so it goes before new tasks.
    pub is_urgent: bool,
    pub repo: RepoUrl,
    /// Whether a person would rather hear that it cannot begin than wait for an outage.
    pub is_attended: bool,
    /// Whether an outage has parked the session before it.
    pub follows_outage: bool,
}

/// The runs to start now, out of `queued` in the order of arrival. `may_start` has the last word
/// on each for which there is room.
pub fn admit<'a>(
    queued: impl IntoIterator<Item = &'a Claim>,
    running: impl IntoIterator<Item = &'a Claim>,
    daemon_limit: usize,
    now: Timestamp,
    mut may_start: impl FnMut(&Claim) -> bool,
) -> Vec<SessionId> {
    let mut load = Load::default();
    for claim in running {
        load.add(claim);
    }

    let mut admitted = Vec::new();
    for claim in queued {
        if load.total >= daemon_limit {
            break;
        }

        let is_due = claim.not_before.is_none_or(|time| time <= now);
        if is_due && load.has_room_for(claim, daemon_limit) && may_start(claim) {
            load.add(claim);
            admitted.push(claim.id);
        }
    }
    admitted
}

#[derive(Default)]
struct Load<'a> {
    total: usize,
    by_profile: HashMap<&'a ProfileName, ProfileLoad>,
}

#[derive(Clone, Copy, Default)]
struct ProfileLoad {
    sessions: usize,
    /// How many of them its schedule has started.
    fires: usize,
}

impl<'a> Load<'a> {
    fn add(&mut self, claim: &'a Claim) {
        self.total += 1;

        let profile = self.by_profile.entry(&claim.profile).or_default();
        profile.sessions += 1;
        if claim.overlap.is_some() {
            profile.fires += 1;
        }
    }

    fn has_room_for(&self, claim: &Claim, daemon_limit: usize) -> bool {
        let session_limit = claim.profile_limit.unwrap_or(daemon_limit);
        let fire_limit = match claim.overlap {
            // Unless told otherwise, one schedule leaves half of the daemon to everything else.
            Some(Overlap::Allow) => claim.profile_limit.unwrap_or((daemon_limit / 2).max(1)),
            Some(Overlap::Queue | Overlap::Skip) => 1,
            None => usize::MAX,
        };

        let profile = self.by_profile.get(&claim.profile).copied().unwrap_or_default();
        profile.sessions < session_limit && profile.fires < fire_limit
    }
}

/// Why a new fire is skipped, given the earlier fires of its schedule.
pub fn skip_cause(overlap: Overlap, one_waits: bool, one_runs: bool) -> Option<&'static str> {
    if one_waits {
        Some("an earlier fire is still waiting in the queue")
    } else if one_runs && overlap == Overlap::Skip {
        Some("the last fire is still running, and overlap is \"skip\"")
    } else {
        None
    }
}

/// The pause after attempt number `attempt` failed: 2 s, doubling up to five minutes.
pub fn back_off(attempt: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(attempt).min(300))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn now() -> Timestamp {
        chrono::DateTime::UNIX_EPOCH.into()
    }

    fn run(profile: &str) -> Claim {
        Claim {
            id: SessionId::nil(),
            task: TaskId::nil(),
            profile: profile.parse().unwrap(),
            profile_limit: None,
            overlap: None,
            not_before: None,
            is_urgent: false,
            repo: "/srv/a".to_owned().try_into().unwrap(),
            is_attended: false,
            follows_outage: false,
        }
    }

    fn fire(overlap: Overlap) -> Claim {
        Claim { overlap: Some(overlap), ..run("a") }
    }

    fn limited_to(max_sessions: usize, claim: Claim) -> Claim {
        Claim { profile_limit: Some(max_sessions), ..claim }
    }

    /// The positions in the queue of the runs that start.
    fn admitted(mut queued: Vec<Claim>, daemon_limit: usize) -> Vec<u128> {
        for (position, claim) in queued.iter_mut().enumerate() {
            claim.id = SessionId::from_u128(position as u128);
        }
        admit(&queued, [], daemon_limit, now(), |_| true).iter().map(SessionId::as_u128).collect()
    }

    #[test]
    fn a_full_profile_does_not_hold_up_others() {
        let queued = vec![limited_to(1, run("a")), limited_to(1, run("a")), run("b")];
        assert_eq!(admitted(queued, 8), [0, 2]);
    }

    #[test]
    fn one_schedule_takes_half_of_the_daemon_and_a_queueing_one_a_single_place() {
        assert_eq!(admitted(vec![fire(Overlap::Allow); 4], 4), [0, 1]);
        assert_eq!(admitted(vec![fire(Overlap::Allow); 4], 1), [0]);
        assert_eq!(admitted(vec![limited_to(3, fire(Overlap::Allow)); 4], 4), [0, 1, 2]);
        assert_eq!(admitted(vec![fire(Overlap::Queue); 4], 4), [0]);
    }

    #[test]
    fn a_retry_waits_for_its_time() {
        let retry = Claim { not_before: Some(now().plus(back_off(1))), ..run("a") };
        assert_eq!(admitted(vec![retry, run("a")], 8), [1]);
        assert_eq!([1, 2, 99].map(|attempt| back_off(attempt).as_secs()), [2, 4, 300]);
    }

    #[test]
    fn at_most_one_fire_waits() {
        assert!(skip_cause(Overlap::Allow, true, false).is_some());
        assert!(skip_cause(Overlap::Skip, false, true).is_some());
        assert_eq!(skip_cause(Overlap::Queue, false, true), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn limits_hold_and_no_room_is_wasted(profiles in prop::collection::vec(0usize..3, 0..20), limit in 1usize..8) {
            let queued = profiles.iter().map(|&p| limited_to(p + 1, run(["a", "b", "c"][p])));
            let started = admitted(queued.collect(), limit);

            let of = |p: usize| started.iter().filter(|&&index| profiles[index as usize] == p).count();
            let wanted = |p: usize| profiles.iter().filter(|&&other| other == p).count().min(p + 1);
            prop_assert!(started.is_sorted() && (0..3).all(|p| of(p) <= p + 1));
            prop_assert_eq!(started.len(), (0..3).map(wanted).sum::<usize>().min(limit));
        }
    }
}

//! Which obstacles are out, and which runs may start all the same.
//!
//! An outage begins with a sighting, and ends at its reset or when anything gets through. Without a
//! known reset, one run at a time is let through as a probe.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::obstacle::{Obstacle, Outage};
use crate::names::{ProfileName, SessionId};
use crate::outcome::Ending;
use crate::units::Timestamp;

/// How long anything waits for an outage whose end is not known.
pub const PATIENCE: Duration = Duration::from_secs(86_400);

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// A probe that has not shown anything by then no longer keeps back the next, either.
const LONGEST_PAUSE: Duration = Duration::from_mins(30);
/// From this age on, an outage holds a profile only once that has met it too. One profile's
/// requests may be all that fails.
const DOUBT_AFTER: Duration = Duration::from_secs(60);

const MAX_REMEMBERED: usize = 1000;

/// A session has met an outage.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub outage: Outage,
    pub session_id: SessionId,
    pub profile: ProfileName,
    pub seen: Timestamp,
    /// When the run was queued, or the push first failed.
    pub waiting_since: Timestamp,
    /// Whether it has waited for an outage before, and has got nowhere since.
    pub is_repeat: bool,
}

/// A queued run, or a push.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub id: SessionId,
    pub profile: &'a ProfileName,
    pub is_attended: bool,
    pub needs: &'a dyn Fn(&Obstacle) -> bool,
}

/// Its JSON is part of a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ongoing {
    #[serde(flatten)]
    pub outage: Outage,
    pub since: Timestamp,
    last_seen: Timestamp,
    /// `None` while the reset is waited for.
    next_probe: Option<Timestamp>,
    /// The profiles that have met it.
    profiles: Vec<ProfileName>,
    /// Set until the operator has heard: the session that the notice is about.
    pub untold: Option<SessionId>,
    /// Whether the operator has heard, or is about to.
    is_reported: bool,
    /// Its runs are to fail, and it is then forgotten.
    is_given_up: bool,
    #[serde(skip)]
    probe: Option<Probe>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Probe {
    session_id: SessionId,
    deadline: Timestamp,
}

impl Ongoing {
    fn new(sighting: &Sighting, now: Timestamp) -> Self {
        let mut ongoing = Self {
            outage: sighting.outage.clone(),
            since: now,
            last_seen: sighting.seen,
            next_probe: None,
            profiles: Vec::new(),
            untold: None,
            is_reported: false,
            is_given_up: false,
            probe: None,
        };
        ongoing.plan_probe(now);
        ongoing
    }

    /// The pause grows with the outage's age, so that extra probes do not lengthen it.
    fn plan_probe(&mut self, now: Timestamp) {
        let pause = (now.since(self.since) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.next_probe = self.outage.until.is_none().then(|| now.plus(pause));
        self.probe = None;
    }

    fn is_probed_by(&self, session_id: SessionId) -> bool {
        self.probe.is_some_and(|probe| probe.session_id == session_id)
    }

    fn wants_probe(&self, profile: &ProfileName, now: Timestamp) -> bool {
        let Some(next_probe) = self.next_probe else { return false };
        let is_in_doubt = now.since(self.since) >= DOUBT_AFTER && !self.profiles.contains(profile);
        !self.is_given_up && self.probe.is_none() && (next_probe <= now || is_in_doubt)
    }

    /// Whether even a probe is known to be in vain. `daily_usd` has an ending of its own.
    fn turns_away_attended(&self) -> bool {
        self.next_probe.is_none() && !matches!(self.outage.obstacle, Obstacle::DailyBudget(_))
    }

    /// Nothing waited for it when its probe was due, so it may well have ended unseen.
    fn is_stale_for(&self, sighting: &Sighting) -> bool {
        self.next_probe.is_some_and(|due| sighting.waiting_since.since(due) > LONGEST_PAUSE)
    }

    fn confirm(&mut self, sighting: &Sighting, now: Timestamp) {
        self.last_seen = self.last_seen.max(sighting.seen);
        if !self.profiles.contains(&sighting.profile) {
            self.profiles.push(sighting.profile.clone());
        }

        // What was under way when the outage began tells nothing new, unless it names the reset.
        let is_due = self.probe.is_none() && self.next_probe.is_some_and(|due| due <= now);
        if is_due || self.is_probed_by(sighting.session_id) || sighting.outage.until.is_some() {
            self.outage = sighting.outage.clone();
            self.plan_probe(now);
        }
        self.is_given_up = self.outage.until.is_none() && now.since(self.since) >= PATIENCE;
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Board {
    pub ongoing: Vec<Ongoing>,
    /// The remotes and models that have worked, oldest first.
    pub proven: Vec<Obstacle>,
    /// When the latest outages ended.
    ended: Vec<(Obstacle, Timestamp)>,
}

impl Board {
    pub fn new(ongoing: Vec<Ongoing>, proven: Vec<Obstacle>) -> Self {
        Self { ongoing, proven, ended: Vec::new() }
    }

    /// Returns how the session ends: parked, or failed if the outage has lasted too long.
    pub fn sight(&mut self, sighting: &Sighting, now: Timestamp) -> Ending {
        let Sighting { outage, .. } = sighting;
        let ended = self.ended.iter().rfind(|(obstacle, _)| *obstacle == outage.obstacle);
        let ended = ended.map(|(_, time)| *time);
        let has_passed = ended.is_some_and(|time| time > sighting.seen)
            || outage.until.is_some_and(|until| until <= now);
        if has_passed {
            return outage.parking();
        }

        let is_same = |known: &Ongoing| known.outage.obstacle == outage.obstacle;
        self.ongoing.retain(|known| !(is_same(known) && known.is_stale_for(sighting)));
        let index = self.ongoing.iter().position(is_same).unwrap_or_else(|| {
            self.ongoing.push(Ongoing::new(sighting, now));
            self.ongoing.len() - 1
        });
        let ongoing = &mut self.ongoing[index];
        ongoing.confirm(sighting, now);

        // To a task that was released in vain, this is the outage that the operator knows of.
        let is_news = !(sighting.is_repeat && ended.is_some());
        if is_news && !ongoing.is_reported {
            ongoing.is_reported = true;
            ongoing.untold = Some(sighting.session_id);
        }
        if ongoing.is_given_up { outage.lasted_too_long() } else { outage.parking() }
    }

    /// A request that was sent at `sent` has got through. Says whether that changes anything.
    pub fn note_success(&mut self, obstacle: &Obstacle, sent: Timestamp, now: Timestamp) -> bool {
        let can_be_wrong = matches!(obstacle, Obstacle::Model(_) | Obstacle::Remote(_));
        let is_first = can_be_wrong && !self.proven.contains(obstacle);
        if is_first {
            remember(&mut self.proven, obstacle.clone());
        }

        // One that was under way when the outage began proves nothing.
        let is_over =
            |known: &Ongoing| known.outage.obstacle == *obstacle && known.last_seen <= sent;
        self.end(is_over, now) || is_first
    }

    /// Ends the outages whose reset has come, and stops waiting for probes that take too long.
    pub fn advance(&mut self, now: Timestamp) {
        self.end(|known| known.outage.until.is_some_and(|until| until <= now), now);
        for ongoing in &mut self.ongoing {
            ongoing.probe.take_if(|probe| probe.deadline <= now);
        }
    }

    /// When to call [`Self::advance`], and to ask about the waiting runs again.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.ongoing.iter().flat_map(|ongoing| {
            [ongoing.outage.until, ongoing.next_probe, ongoing.probe.map(|probe| probe.deadline)]
        });
        times.flatten().filter(|time| *time > now).min()
    }

    /// Whether `run` may start. If it does so as a probe, no other will until it has ended.
    pub fn admit(&mut self, run: Run<'_>, now: Timestamp) -> bool {
        if run.is_attended {
            return !self.in_the_way(run).any(Ongoing::turns_away_attended);
        }
        if !self.in_the_way(run).all(|ongoing| ongoing.wants_probe(run.profile, now)) {
            return false;
        }

        let probe = Probe { session_id: run.id, deadline: now.plus(LONGEST_PAUSE) };
        for ongoing in &mut self.ongoing {
            if (run.needs)(&ongoing.outage.obstacle) {
                ongoing.probe = Some(probe);
            }
        }
        true
    }

    /// The outage that `run` waits for: of several, the one that is known to last longest.
    pub fn holding(&self, run: Run<'_>) -> Option<&Outage> {
        let outages = self.ongoing.iter().map(|ongoing| &ongoing.outage);
        outages.filter(|outage| (run.needs)(&outage.obstacle)).max_by_key(|outage| outage.until)
    }

    /// How `run` ends, if it is not to wait.
    pub fn failure(&self, run: Run<'_>) -> Option<Ending> {
        self.in_the_way(run).find_map(|ongoing| match run.is_attended {
            true => ongoing.turns_away_attended().then(|| ongoing.outage.cannot_begin()),
            false => ongoing.is_given_up.then(|| ongoing.outage.lasted_too_long()),
        })
    }

    pub fn has_given_up(&self) -> bool {
        self.ongoing.iter().any(|ongoing| ongoing.is_given_up)
    }

    /// Call this once [`Self::failure`] has been asked about every queued run.
    pub fn forget_given_up(&mut self, now: Timestamp) -> bool {
        self.end(|known| known.is_given_up, now)
    }

    /// If the session was a probe that has shown nothing, another may follow at once.
    pub fn release_probe(&mut self, session_id: SessionId) -> bool {
        let mut was_probe = false;
        for ongoing in &mut self.ongoing {
            was_probe |= ongoing.probe.take_if(|probe| probe.session_id == session_id).is_some();
        }
        was_probe
    }

    pub fn probe_now(&mut self, is_wanted: impl Fn(&Obstacle) -> bool, now: Timestamp) {
        for ongoing in &mut self.ongoing {
            if is_wanted(&ongoing.outage.obstacle) {
                ongoing.next_probe = Some(now);
                ongoing.probe = None;
            }
        }
    }

    fn in_the_way(&self, run: Run<'_>) -> impl Iterator<Item = &Ongoing> {
        self.ongoing.iter().filter(move |ongoing| (run.needs)(&ongoing.outage.obstacle))
    }

    fn end(&mut self, is_over: impl Fn(&Ongoing) -> bool, now: Timestamp) -> bool {
        let mut has_ended = false;
        for over in self.ongoing.extract_if(.., |ongoing| is_over(ongoing)) {
            remember(&mut self.ended, (over.outage.obstacle, now));
            has_ended = true;
        }
        has_ended
    }
}

fn remember<T>(list: &mut Vec<T>, item: T) {
    if list.len() >= MAX_REMEMBERED {
        list.remove(0);
    }
    list.push(item);
}

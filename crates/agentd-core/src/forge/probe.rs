//! A forge's list of changes does not show a new check, a moved base or a blocker elsewhere. So each
//! look also asks about one such thing, in turn.

use std::collections::HashMap;

use super::thread::{Key, Thread};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    /// By the branch's name.
    Base(String),
    /// With the commit, so that a new head is a new probe.
    Checks(Key, String),
    Blockers(u64),
}

/// Time is counted in looks.
#[derive(Default)]
pub struct Rotation {
    now: u64,
    turns: HashMap<Probe, Turn>,
}

struct Turn {
    first_seen: u64,
    last_asked: u64,
}

impl Probe {
    /// Every look asks about these.
    pub fn of_pending_checks(thread: &Thread) -> Option<Self> {
        let pull = thread.pull_in_review().filter(|pull| pull.has_pending_checks)?;
        Some(Self::Checks(thread.key, pull.head.clone()?))
    }

    /// Those that take turns.
    pub fn all_of(thread: &Thread) -> Vec<Self> {
        let mut probes = Vec::new();
        if thread.is_blocked() {
            probes.extend(thread.key.issue().map(Self::Blockers));
        }
        if let Some(pull) = thread.pull_in_review() {
            probes.extend(pull.base.clone().map(Self::Base));
            if !pull.has_pending_checks {
                probes.extend(pull.head.clone().map(|head| Self::Checks(thread.key, head)));
            }
        }
        probes
    }
}

impl Rotation {
    /// Bases have every other turn, since one concerns many pull requests. Among the rest the newer
    /// come more often, because checks mostly begin soon after a push.
    pub fn next(&mut self, wanted: impl IntoIterator<Item = Probe>) -> Option<Probe> {
        let mut earlier = std::mem::take(&mut self.turns);
        for probe in wanted {
            let new = Turn { first_seen: self.now, last_asked: self.now };
            let turn = earlier.remove(&probe).unwrap_or(new);
            self.turns.entry(probe).or_insert(turn);
        }
        self.now += 1;

        let now = self.now;
        let rank = |probe: &Probe, turn: &Turn| {
            let is_its_turn = matches!(probe, Probe::Base(_)) == now.is_multiple_of(2);
            let urgency = (now - turn.last_asked) as f64 / (now - turn.first_seen + 1) as f64;
            (is_its_turn, (urgency * 1e9) as u64)
        };
        let (probe, turn) = self.turns.iter_mut().max_by_key(|(probe, turn)| rank(probe, turn))?;
        turn.last_asked = now;
        Some(probe.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn probes(heads: u64) -> Vec<Probe> {
        let checks = (0..heads).map(|number| Probe::Checks(Key::Issue(number), "head".into()));
        checks.chain([Probe::Base("main".into()), Probe::Base("main".into())]).collect()
    }

    #[test]
    fn the_base_has_every_other_look_and_no_pull_request_is_passed_over() {
        let mut rotation = Rotation::default();
        let asked: Vec<Probe> = (0..200).filter_map(|_| rotation.next(probes(100))).collect();

        assert_eq!(asked.iter().filter(|probe| matches!(probe, Probe::Base(_))).count(), 100);
        assert_eq!(asked.iter().collect::<HashSet<_>>().len(), 101);
    }

    #[test]
    fn a_new_head_comes_before_a_hundred_old_ones() {
        let mut rotation = Rotation::default();
        for _ in 0..1000 {
            rotation.next(probes(100));
        }

        let asked: Vec<Probe> = (0..2).filter_map(|_| rotation.next(probes(101))).collect();
        assert!(asked.contains(&Probe::Checks(Key::Issue(100), "head".into())), "{asked:?}");
    }
}

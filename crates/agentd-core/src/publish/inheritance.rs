//! What passes with work to the session that takes it: every reason to withhold a push, or to ask
//! first. It becomes part of that session's own result, and so passes on from there.

use std::collections::BTreeSet;

use super::mode::Publish;
use super::unfinished::Unfinished;
use super::work::{TakenRefs, work_for_parent};
use crate::names::{SessionId, VariableName};
use crate::outcome::Outcome;
use crate::summary::{Changes, Masking, Summary};
use crate::task::Handover;

/// A session whose work is taken.
#[derive(Clone, Copy)]
pub struct Giver<'a> {
    pub session_id: SessionId,
    pub changes: &'a Changes,
    pub masking: Masking,
    pub publish: Publish,
}

impl<'a> Giver<'a> {
    pub fn of(summary: &'a Summary) -> Option<Self> {
        let result = summary.result.as_ref()?;
        let (session_id, publish) = (summary.session_id, summary.publish);
        Some(Self { session_id, changes: &result.changes, masking: result.masking, publish })
    }
}

#[derive(Default)]
pub struct Inheritance {
    pub credentials: BTreeSet<VariableName>,
    pub taken: TakenRefs,
    /// Of the values that may be in the work.
    fingerprints: BTreeSet<String>,
    /// Those of `credentials` that came without any, as from 0.1.0.
    known_by_name_only: BTreeSet<VariableName>,
    /// The values that can be masked now, with their fingerprints.
    known: Vec<(VariableName, String)>,
    is_masking_incomplete: bool,
    withheld: Option<String>,
    needs_approval: bool,
    may_have_markers: bool,
}

impl Inheritance {
    /// From the task's session before. `is_whole` says whether any kept checkout was restored too.
    pub fn carry_on(&mut self, earlier: Giver, is_whole: bool) {
        self.add(earlier, is_whole);
        if let Some(kept) = &earlier.changes.kept_checkout {
            self.fingerprints.extend(kept.fingerprints.iter().cloned());
        }
        for saved in earlier.changes.refs.iter().filter(|saved| saved.set_aside) {
            self.taken.add(&saved.source, &saved.commit);
            // Nothing has looked for any in that branch.
            self.may_have_markers = true;
        }
    }

    /// From another task.
    pub fn take(&mut self, giver: Giver) {
        self.add(giver, false);

        // Resolving markers mends the others, but does not bring the commits that were to follow.
        if let Some(cut_short @ (Unfinished::Rebase | Unfinished::Am | Unfinished::Sequence)) =
            giver.changes.unfinished
        {
            self.withhold(giver, &format!("is unfinished: {cut_short}"));
        }
    }

    /// A predecessor can be done without a success, and then no `verify` has passed its work.
    pub fn note_predecessor(&mut self, giver: Giver, outcome: Outcome) {
        if outcome != Outcome::Success {
            self.withhold(giver, &format!("is not verified: that session ended as {outcome}"));
        }
    }

    pub fn take_from_parent(&mut self, Handover { session_id, changes, masking, .. }: &Handover) {
        // The parent's own setting is in `changes` already.
        let publish = Publish::Never;
        self.take(Giver { session_id: *session_id, changes, masking: *masking, publish });
        for saved in changes.refs.iter().filter(|saved| !saved.checked_out) {
            self.taken.add(&saved.source, &saved.commit);
        }
    }

    /// For a child whose work has been put into the clone as a branch.
    pub fn note_branch_of(&mut self, child: &Summary) {
        if let Some(work) = work_for_parent(child) {
            self.taken.add(&format!("refs/heads/agentd/{}", child.task_id()), &work.commit);
        }
    }

    /// With its record gone, nothing says that a session's work was clean.
    pub fn take_unknown(&mut self) {
        self.is_masking_incomplete = true;
    }

    /// The session began with conflicts from a merge.
    pub fn expect_markers(&mut self) {
        self.may_have_markers = true;
    }

    /// Whether the value with this fingerprint has been found in the work.
    pub fn holds(&self, fingerprint: &str) -> bool {
        self.fingerprints.contains(fingerprint)
    }

    /// Whether every value in the work is among these, so that no other can be in it.
    pub fn is_covered_by(&self, fingerprints: &[String]) -> bool {
        self.known_by_name_only.is_empty()
            && self.fingerprints.iter().all(|it| fingerprints.contains(it))
    }

    /// Takes the name and the fingerprint of each value that the save will mask.
    pub fn know(&mut self, values: Vec<(VariableName, String)>) {
        self.known = values;
    }

    /// Whether the work may hold a value that its source no longer gives, and so nothing can mask.
    pub fn has_lost_a_value(&self) -> bool {
        self.lost().next().is_some()
    }

    /// `changes` and `masking` are what the save has found by itself. `held` names the credentials
    /// whose values the session was given.
    pub fn pass_to(
        &self,
        changes: &mut Changes,
        masking: &mut Masking,
        held: &[VariableName],
        adds_markers: bool,
    ) {
        if self.has_lost_a_value() {
            *masking = Masking::Incomplete;
        }
        if changes.is_empty() {
            return;
        }

        let is_unrecognised = |name| !changes.credentials_found.contains(name);
        if self.is_masking_incomplete || self.known_by_name_only.iter().any(is_unrecognised) {
            *masking = Masking::Incomplete;
        }
        changes.credentials_found.extend(self.credentials.iter().cloned());
        changes.credentials_found.sort();
        changes.credentials_found.dedup();

        changes.fingerprints = self.fingerprints_of(&changes.credentials_found);
        changes.fingerprints.extend(self.lost().cloned());
        if let Some(kept) = &mut changes.kept_checkout {
            kept.fingerprints = self.fingerprints_of(held);
            kept.fingerprints.extend(self.fingerprints.iter().cloned());
        }

        changes.withheld.clone_from(&self.withheld);
        changes.needs_approval = self.needs_approval;
        // The files were restored, but not git's knowledge of the conflict.
        if self.may_have_markers && adds_markers {
            changes.unfinished.get_or_insert(Unfinished::Conflicts);
        }
    }

    fn lost(&self) -> impl Iterator<Item = &String> {
        self.fingerprints.iter().filter(|it| self.known.iter().all(|(_, known)| known != *it))
    }

    fn fingerprints_of(&self, names: &[VariableName]) -> BTreeSet<String> {
        let named = self.known.iter().filter(|(name, _)| names.contains(name));
        named.map(|(_, fingerprint)| fingerprint.clone()).collect()
    }

    fn add(&mut self, giver: Giver, is_whole: bool) {
        let changes = giver.changes;
        self.is_masking_incomplete |= giver.masking == Masking::Incomplete;
        if changes.is_empty() {
            return;
        }

        self.credentials.extend(changes.credentials_found.iter().cloned());
        self.fingerprints.extend(changes.fingerprints.iter().cloned());
        if changes.fingerprints.is_empty() {
            self.known_by_name_only.extend(changes.credentials_found.iter().cloned());
        }
        self.needs_approval |= changes.needs_approval || giver.publish == Publish::Approve;
        self.may_have_markers |= changes.unfinished.is_some();
        self.withheld = self.withheld.take().or_else(|| changes.withheld.clone());
        if let Some(kept) = &changes.kept_checkout
            && !is_whole
        {
            self.withhold(giver, &format!("is only partly here: {}", kept.reason));
        }
    }

    fn withhold(&mut self, Giver { session_id, .. }: Giver, fault: &str) {
        self.withheld.get_or_insert(format!("the work of session {session_id} in it {fault}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::{KeptCheckout, SavedRef};

    fn work() -> Changes {
        let saved = SavedRef {
            name: "agentd/1".into(),
            commit: "1".repeat(40),
            source: "refs/heads/main".into(),
            checked_out: true,
            snapshot: false,
            set_aside: false,
        };
        Changes { refs: vec![saved], ..Changes::default() }
    }

    fn kept() -> Changes {
        let kept = KeptCheckout { reason: "large".into(), ..KeptCheckout::default() };
        Changes { kept_checkout: Some(kept), ..work() }
    }

    fn giver(changes: &Changes) -> Giver<'_> {
        let (masking, publish) = (Masking::Complete, Publish::Branch);
        Giver { session_id: SessionId::nil(), changes, masking, publish }
    }

    fn after(inherit: impl FnOnce(&mut Inheritance), adds_markers: bool) -> (Changes, Masking) {
        let mut inheritance = Inheritance::default();
        inherit(&mut inheritance);
        let (mut changes, mut masking) = (work(), Masking::Complete);
        inheritance.pass_to(&mut changes, &mut masking, &[], adds_markers);
        (changes, masking)
    }

    #[test]
    fn every_reason_reaches_the_taker_of_the_taker() {
        let changes = Changes { credentials_found: vec!["KEY".parse().unwrap()], ..kept() };
        let first = Giver { publish: Publish::Approve, ..giver(&changes) };

        let (second, masking) = after(|it| it.take(first), false);
        let (third, masking) =
            after(|it| it.carry_on(Giver { masking, ..giver(&second) }, true), false);

        assert_eq!(third.credentials_found, changes.credentials_found);
        assert_eq!(masking, Masking::Incomplete, "the save did not recognise the credential");
        assert!(third.needs_approval);
        assert!(third.withheld.unwrap().ends_with("only partly here: large"));
    }

    #[test]
    fn only_a_fingerprint_says_which_value_of_a_name_is_in_the_work() {
        let by_name = Changes { credentials_found: vec!["KEY".parse().unwrap()], ..work() };
        let exact = Changes { fingerprints: ["one".into()].into(), ..by_name.clone() };
        let both = ["one".to_owned(), "other".to_owned()];

        let mut inheritance = Inheritance::default();
        inheritance.take(giver(&exact));
        assert!(inheritance.holds("one") && !inheritance.holds("other"));
        assert!(inheritance.is_covered_by(&both) && !inheritance.is_covered_by(&both[1..]));

        inheritance.take(giver(&by_name));
        assert!(!inheritance.is_covered_by(&both));
    }

    #[test]
    fn a_kept_checkout_that_is_restored_withholds_nothing() {
        assert_eq!(after(|it| it.carry_on(giver(&kept()), true), false).0, work());
        assert!(after(|it| it.carry_on(giver(&kept()), false), false).0.withheld.is_some());
    }

    #[test]
    fn resolving_the_markers_mends_a_merge_but_not_another_tasks_rebase() {
        let after_taking = |unfinished, adds_markers| {
            let changes = Changes { unfinished, ..work() };
            after(|it| it.take(giver(&changes)), adds_markers).0
        };

        assert_eq!(after_taking(None, true), work());
        assert_eq!(after_taking(Some(Unfinished::Merge), false), work());
        let unresolved = after_taking(Some(Unfinished::Merge), true);
        assert_eq!(unresolved.unfinished, Some(Unfinished::Conflicts));
        assert!(after_taking(Some(Unfinished::Rebase), false).withheld.is_some());
    }

    #[test]
    fn a_giver_that_changed_nothing_asks_for_no_approval() {
        let nothing = Changes::default();
        let idle = Giver { publish: Publish::Approve, ..giver(&nothing) };
        assert_eq!(after(|it| it.take(idle), false).0, work());
    }
}

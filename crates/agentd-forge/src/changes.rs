//! Cursors, and what a listing of issues comes to.

use std::time::Duration;

use agentd_core::forge::{Change, Changes, Subject};
use agentd_core::units::Timestamp;
use chrono::{SecondsFormat, SubsecRound};

use crate::history::is_same_label;

/// How long after its own time a change may first show in a list. It covers whole seconds, open
/// transactions and a replica's lag.
pub const LAG: Duration = Duration::from_secs(5);

/// As a query has it.
pub fn in_query(cursor: Timestamp) -> String {
    cursor.utc().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Where to go on after a list that was asked for at `listed_at`.
pub fn cursor_after(listed_at: Timestamp, lag: Duration) -> Timestamp {
    listed_at.minus(lag).utc().trunc_subsecs(0).into()
}

/// The cursor moves only if it has to, so that the next request is the same and its ETag holds.
pub fn moved_on(changed: Vec<Change>, old: Timestamp, new: Timestamp) -> Changes {
    Changes { cursor: if changed.is_empty() { old } else { new }, changed }
}

/// No forge's own filter is exact: Gitea, for one, ignores a label that it does not know.
pub fn is_open_issue_with(change: &Change, label: &str) -> bool {
    matches!(change.subject, Subject::Issue(_))
        && change.is_open
        && change.labels.iter().any(|name| is_same_label(name, label))
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    #[test]
    fn the_cursor_stays_behind_the_list_and_moves_only_with_a_change() {
        let old = Timestamp::from(DateTime::UNIX_EPOCH);
        let new = cursor_after(old.plus(Duration::from_millis(60_900)), LAG);
        assert_eq!(in_query(new), "1970-01-01T00:00:55Z");

        let change = Change { subject: Subject::Issue(1), is_open: true, labels: vec![] };
        assert_eq!(moved_on(vec![], old, new).cursor, old);
        assert_eq!(moved_on(vec![change], old, new).cursor, new);
    }
}

//! The JSON of an [`Entry`]: the `entry` column, and a queued run's `request.json`.
//!
//! These are serde's [remote definitions], so a change to the model fails to compile until this
//! file says what it means for the format. The summary is as in version 1 of the record.
//!
//! [remote definitions]: https://serde.rs/remote-derive.html

use agentd_core::lifecycle::Phase;
use agentd_core::outcome::Ending;
use agentd_core::publish::Publication;
use agentd_core::sequel::Hold;
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::entry::{Entry, Next};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Entry")]
struct Row {
    #[serde(with = "StoredPhase")]
    phase: Phase,
    #[serde(with = "agentd_audit::summary_v1")]
    summary: Summary,
    not_before: Option<Timestamp>,
    publication: Option<Publication>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hold: Option<Hold>,
    #[serde(skip)]
    next: Option<Next>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Phase", rename_all = "snake_case")]
enum StoredPhase {
    Queued,
    Preparing,
    Running,
    Stopping,
    Halting(Ending),
    Ended(Ending),
    Sealed,
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Row::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Row::deserialize(deserializer)
    }
}

/// Stands in a rebuilt ledger for a session whose record or request could not be read.
#[derive(Serialize, Deserialize)]
pub struct Placeholder {
    /// What is wrong, and the remedy.
    pub unreadable: String,
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use agentd_core::outcome::Outcome;
    use rusqlite::Connection;
    use serde_json::json;

    use super::*;

    const REQUEST: &str = "sessions/60775a99-7567-4f90-8653-191664edde89/request.json";

    fn released(path: &str) -> PathBuf {
        let state = "../agentd/tests/fixtures/release-0.1.0/state";
        Path::new(env!("CARGO_MANIFEST_DIR")).join(state).join(path)
    }

    fn rewritten(json: &str) -> String {
        serde_json::to_string(&serde_json::from_str::<Entry>(json).unwrap()).unwrap()
    }

    #[test]
    fn a_released_request_comes_out_byte_for_byte() {
        let request = fs::read_to_string(released(REQUEST)).unwrap();
        assert_eq!(rewritten(&request), request);
    }

    #[test]
    fn released_rows_come_out_byte_for_byte() {
        let scratch = std::env::temp_dir().join(uuid::Uuid::new_v4().to_string());
        fs::create_dir(&scratch).unwrap();
        for name in ["ledger.sqlite", "ledger.sqlite-wal"] {
            fs::write(scratch.join(name), fs::read(released(name)).unwrap()).unwrap();
        }
        let ledger = Connection::open(scratch.join("ledger.sqlite")).unwrap();
        let mut query = ledger.prepare("SELECT entry FROM sessions").unwrap();
        let rows: Vec<String> =
            query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        fs::remove_dir_all(scratch).unwrap();

        assert_eq!(rows.len(), 5);
        for row in rows {
            assert_eq!(rewritten(&row), row);
        }
    }

    #[test]
    fn every_phase_keeps_its_stored_form() {
        let ending = Ending::because(Outcome::TimedOut, "late");
        let stored_ending = json!({ "outcome": "timed_out", "exit_code": null, "reason": "late" });
        for (phase, stored) in [
            (Phase::Queued, json!("queued")),
            (Phase::Preparing, json!("preparing")),
            (Phase::Running, json!("running")),
            (Phase::Stopping, json!("stopping")),
            (Phase::Halting(ending.clone()), json!({ "halting": stored_ending })),
            (Phase::Ended(ending), json!({ "ended": stored_ending })),
            (Phase::Sealed, json!("sealed")),
        ] {
            let written = StoredPhase::serialize(&phase, serde_json::value::Serializer).unwrap();
            assert_eq!(written, stored);
            assert_eq!(StoredPhase::deserialize(stored).unwrap(), phase);
        }
    }
}

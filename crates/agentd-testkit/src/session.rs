//! A session as `--json` prints it, and its record.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

#[derive(Debug)]
pub struct Session {
    pub json: Value,
    pub id: String,
    pub record: PathBuf,
}

impl Session {
    pub(crate) fn of(json: Value) -> Self {
        Self {
            id: json["session_id"].as_str().unwrap().into(),
            record: json["record"].as_str().unwrap().into(),
            json,
        }
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.record.join(path)).unwrap()).into_owned()
    }

    /// The lines of `events.jsonl` of one kind.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.read("agentd/events.jsonl");
        events
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["event"] == kind)
            .collect()
    }

    pub fn output(&self) -> String {
        self.read("agentd/output.log")
    }

    #[track_caller]
    pub fn ended(self, outcome: &str) -> Self {
        assert_eq!(self.json["outcome"], outcome, "{:#}\n{}", self.json, self.output());
        self
    }

    #[track_caller]
    pub fn because(self, text: &str) -> Self {
        assert!(
            self.json["reason"].as_str().is_some_and(|reason| reason.contains(text)),
            "no {text:?} in {}",
            self.json["reason"]
        );
        self
    }
}

//! The file that holds every message of the agent and its subagents.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use agentd_core::agent::{Line, Message, TRANSCRIPT_FILE, TRANSCRIPT_VERSION};
use anyhow::{Context, Result, ensure};

use super::history::History;

pub struct Transcript(File);

impl Transcript {
    /// Also returns the main agent's history, which a resumed session has inherited.
    pub fn open(runa: &Path) -> Result<(Self, History)> {
        let path = runa.join(TRANSCRIPT_FILE);
        let mut file = File::options().read(true).append(true).create(true).open(&path)?;

        let mut history = History::default();
        let mut last_line_is_whole = true;
        for line in BufReader::new(&file).split(b'\n') {
            let parsed = serde_json::from_slice::<Line>(&line?);
            last_line_is_whole = parsed.is_ok();

            let Ok(Line { subagent: None, message, .. }) = parsed else { continue };
            if let Message::Start { version, .. } = message {
                ensure!(version <= TRANSCRIPT_VERSION, "a newer agentd began this conversation");
            }
            history.add(message);
        }

        // A kill can cut the last line short.
        if !last_line_is_whole {
            writeln!(file)?;
        }
        Ok((Self(file), history))
    }

    pub fn append(&self, subagent: Option<&str>, message: &Message) -> Result<()> {
        let line = Line {
            timestamp: chrono::Utc::now().into(),
            subagent: subagent.map(str::to_owned),
            message: message.clone(),
        };
        let json = serde_json::to_string(&line)? + "\n";
        (&self.0).write_all(json.as_bytes()).context("cannot write the transcript")
    }
}

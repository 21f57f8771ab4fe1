//! The file that holds every message of the agent and its subagents, and the main agent's memos.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use agentd_core::agent::{Line, Message, TRANSCRIPT_FILE, TRANSCRIPT_VERSION};
use agentd_core::units::Timestamp;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::memory::{Memo, Memory};

pub struct Transcript(File);

/// Other readers know only `line`, and so pass on nothing else.
#[derive(Serialize, Deserialize)]
struct MessageLine {
    #[serde(flatten)]
    line: Line,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    native: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "memo")]
struct MemoLine<M> {
    timestamp: Timestamp,
    memo: M,
}

impl Transcript {
    /// Also returns the main agent's memory, which a later session has inherited.
    pub fn open(runa: &Path) -> Result<(Self, Memory)> {
        let path = runa.join(TRANSCRIPT_FILE);
        let mut file = File::options().read(true).append(true).create(true).open(&path)?;

        let mut memory = Memory::default();
        let mut reader = BufReader::new(&file);
        let mut line = Vec::new();
        let mut last_line_is_whole = true;
        while reader.read_until(b'\n', &mut line)? > 0 {
            last_line_is_whole = line.ends_with(b"\n");
            recall(&line, &mut memory)?;
            line.clear();
        }

        // A kill can cut the last line short.
        if !last_line_is_whole {
            writeln!(file)?;
        }
        Ok((Self(file), memory))
    }

    pub fn append(&self, subagent: Option<&str>, message: &Message) -> Result<()> {
        let (native, reasoning_details) = match message {
            // No session goes on with a subagent's conversation.
            Message::Assistant(reply) if subagent.is_none() => {
                (reply.native.clone(), reply.reasoning_details.clone())
            }
            _ => Default::default(),
        };
        let line = Line {
            timestamp: chrono::Utc::now().into(),
            subagent: subagent.map(str::to_owned),
            message: message.clone(),
        };
        self.write(&MessageLine { line, native, reasoning_details })
    }

    pub fn append_memo(&self, memo: &Memo) -> Result<()> {
        self.write(&MemoLine { timestamp: chrono::Utc::now().into(), memo })
    }

    fn write(&self, line: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(line)? + "\n";
        (&self.0).write_all(json.as_bytes()).context("cannot write the transcript")
    }
}

/// A line that cannot be read is skipped.
fn recall(json: &[u8], memory: &mut Memory) -> Result<()> {
    let Ok(MessageLine { line, native, reasoning_details }) = serde_json::from_slice(json) else {
        if let Ok(MemoLine { memo, .. }) = serde_json::from_slice(json) {
            memory.apply(memo);
        }
        return Ok(());
    };

    let Line { subagent: None, mut message, .. } = line else { return Ok(()) };
    match &mut message {
        Message::Start { version, .. } => {
            ensure!(*version <= TRANSCRIPT_VERSION, "a newer agentd began this conversation");
        }
        Message::Assistant(reply) => {
            reply.native = native;
            reply.reasoning_details = reasoning_details;
        }
        _ => {}
    }
    memory.add(message);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use agentd_core::agent::{Reply, Speaker};
    use serde_json::json;

    use super::*;

    fn opened(text: &[u8]) -> (tempfile::TempDir, Transcript, Memory) {
        let runa = tempfile::tempdir().unwrap();
        fs::write(runa.path().join(TRANSCRIPT_FILE), text).unwrap();
        let (transcript, memory) = Transcript::open(runa.path()).unwrap();
        (runa, transcript, memory)
    }

    #[test]
    fn a_transcript_that_was_cut_at_any_byte_opens_and_takes_further_lines() {
        let native = vec![json!({ "type": "thinking", "signature": "s", "a": 0.1 })];
        let reply = Message::Assistant(Reply { native, ..Reply::default() });
        let (runa, transcript, _) = opened(b"");
        transcript.append(None, &reply).unwrap();
        transcript.append_memo(&Memo::Queued { from: Speaker::Agentd, text: "é".into() }).unwrap();
        let whole = fs::read(runa.path().join(TRANSCRIPT_FILE)).unwrap();
        assert_eq!(opened(&whole).2.queued, [(Speaker::Agentd, "é".into())]);

        for length in 0..=whole.len() {
            let (runa, transcript, _) = opened(&whole[..length]);
            transcript.append(None, &reply).unwrap();
            let (_, memory) = Transcript::open(runa.path()).unwrap();
            assert_eq!(memory.history.messages.last(), Some(&reply), "cut at {length}");
        }
    }

    #[test]
    fn the_transcript_of_the_first_release_opens() {
        let (_runa, _, memory) = opened(include_bytes!(
            "../../../agentd/tests/fixtures/release-0.1.0/audit/writer/\
             3cb5c730-7129-42de-8a43-9585bcc5b17a/runa/agent-transcript.jsonl"
        ));
        assert!(memory.history.last_task().is_some() && memory.history.has_replies());
        assert!(memory.setup.is_none());
    }
}

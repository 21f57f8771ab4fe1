//! Writes the conversation down as it happens: whole in the transcript, and in short on stderr.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use agentd_core::agent::{Call, History, Line, Message, TRANSCRIPT_FILE, TRANSCRIPT_VERSION};
use agentd_core::text::{count, shorten};
use anyhow::{Context, Result, ensure};

const RESULT_LINES: usize = 6;

pub struct Journal(File);

impl Journal {
    /// Also returns the conversation that a resumed session has inherited.
    pub fn open(runa: &Path) -> Result<(Self, History)> {
        let path = runa.join(TRANSCRIPT_FILE);
        let mut file = File::options().read(true).append(true).create(true).open(&path)?;
        let (mut history, mut is_whole) = (History::default(), true);
        for line in BufReader::new(&file).split(b'\n') {
            // A kill can cut the last line short.
            let parsed = serde_json::from_slice::<Line>(&line?);
            is_whole = parsed.is_ok();
            let Ok(Line { subagent: None, message, .. }) = parsed else { continue };
            if let Message::Start { version, .. } = message {
                ensure!(version <= TRANSCRIPT_VERSION, "a newer agentd began this conversation");
            }
            history.add(message);
        }
        if !is_whole {
            writeln!(file)?;
        }
        Ok((Self(file), history))
    }

    pub fn add(&self, subagent: Option<&str>, message: &Message) -> Result<()> {
        let line = Line {
            timestamp: chrono::Utc::now().into(),
            subagent: subagent.map(str::to_owned),
            message: message.clone(),
        };
        let json = serde_json::to_string(&line)? + "\n";
        (&self.0).write_all(json.as_bytes()).context("cannot write the transcript")?;
        show(subagent, &rendered(message));
        Ok(())
    }
}

pub fn warn(text: &str) {
    show(None, &format!("agentd: {text}"));
}

/// When it begins, so that the log shows what the agent is waiting for.
pub fn show_call(subagent: Option<&str>, call: &Call) {
    let object = call.object();
    let mut values =
        object.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
    let subject = ["command", "path", "task"].iter().find_map(|key| object[key].as_str());
    let subject = subject.or_else(|| values.next()).unwrap_or_default();
    show(subagent, format!("→ {} {}", call.name, shorten(subject, 1000)).trim_end());
}

fn rendered(message: &Message) -> String {
    match message {
        Message::Start { .. } => String::new(),
        Message::User { from, text } => format!("\n[{from}] {}", shorten(text, 2000)),
        // A reply without calls is the answer, which goes to stdout.
        Message::Assistant(reply) if reply.calls.is_empty() => "\n".into(),
        Message::Assistant(reply) => format!("\n{}", reply.text.trim()),
        Message::Summary { .. } => "\n[agentd] The conversation so far has been summarised.".into(),
        Message::Result(result) => {
            let shown =
                result.text.lines().take(RESULT_LINES).map(|line| shorten(line, 200).into());
            let rest = result.text.lines().skip(RESULT_LINES).count();
            let lines = shown.chain((rest > 0).then(|| format!("… {}", count(rest, "more line"))));
            let mark = if result.is_error { '!' } else { ' ' };
            lines.map(|line: String| format!("{mark} {line}\n")).collect()
        }
    }
}

pub fn show(subagent: Option<&str>, text: &str) {
    let indent = subagent.map(|name| format!("    {name} │ ")).unwrap_or_default();
    let lines = text.lines().filter(|line| subagent.is_none() || !line.is_empty());
    let text: String = lines.map(|line| format!("{indent}{line}\n")).collect();
    let _ = io::stderr().write_all(text.as_bytes());
}

//! The commands of a session, and their options. `docs/cli.md` describes them.

use std::path::PathBuf;

use agentd_core::units::{Timestamp, parse_duration};
use clap::{Args, Parser};

use crate::clock::{NotATime, now, parse_time};

/// In a session, agentd talks to the operator, parks the task, and starts other tasks.
///
/// ID is the id of one of this task's children, or any unique prefix of one.
#[derive(Parser)]
#[command(name = "agentd", version)]
pub enum Command {
    /// Send the operator a note
    #[command(disable_help_flag = true)]
    Tell { text: Vec<String> },
    /// Send the operator a question, wait, and print the answer
    #[command(disable_help_flag = true)]
    Ask { text: Vec<String> },
    /// Print the messages that are still unread
    Inbox,
    /// Once the session's command exits 0, let the task wait without a container
    ///
    /// Without an option it waits for its open children, or if it has none, for the operator's
    /// word. The next session starts from this one's work and .runa, and the file $AGENTD_WAKE
    /// says why it woke.
    Park {
        /// Wake it then: a time, a date, or a duration from now such as 2h
        #[arg(long, value_name = "TIME", value_parser = parse_time_or_delay)]
        until: Option<Timestamp>,
        /// Wake it with the answer to this question
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "until")]
        ask: Option<String>,
    },
    /// Start a child task, and print its id
    Spawn {
        /// One of those that this profile lists in `spawn`
        profile: String,
        #[command(flatten)]
        request: Request,
        /// [default: from the request]
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: Option<String>,
    },
    /// Wait for children, print how they ended, and make the branch agentd/ID of each one's work
    ///
    /// It exits as `agentd run` would for the first that failed.
    Wait {
        /// [default: all of them]
        #[arg(value_name = "ID")]
        children: Vec<String>,
        /// Print JSON on stdout
        #[arg(long)]
        json: bool,
    },
    /// Answer a child's question, leave it a message, or wake it
    Say {
        id: String,
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Stop a child, and its own children
    Stop { id: String },
    /// Offer tell, ask, spawn, wait, say and stop as an MCP server on stdio
    Mcp,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Request {
    /// The child's task; it gets it as $AGENTD_REQUEST
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub request: Option<String>,
    /// Read the request from a file, or with - from stdin
    #[arg(long, value_name = "FILE")]
    pub request_file: Option<PathBuf>,
}

/// `words` are those after the program's name.
pub fn parse(words: &[String]) -> Result<Command, clap::Error> {
    let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
    // Every word of a note or a question is text, even `--help`.
    if let ["tell" | "ask", ..] = words[..] {
        words.insert(1, "--");
    }
    Command::try_parse_from(["agentd"].into_iter().chain(words))
}

fn parse_time_or_delay(text: &str) -> Result<Timestamp, String> {
    if let Ok(time) = parse_time(text) {
        return Ok(time);
    }
    let delay = parse_duration(text).map_err(|problem| format!("{problem}, or {NotATime}"))?;
    Ok(now().plus(delay))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> Result<Command, clap::Error> {
        parse(&line.split_whitespace().map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn every_word_after_tell_and_ask_is_text() {
        for words in ["--help", "-h", "-- a", "a -- -b", "--", "-V", ""] {
            let Ok(Command::Tell { text }) = parse_line(&format!("tell {words}")) else { panic!() };
            assert_eq!(text.join(" "), words);
            let Ok(Command::Ask { text }) = parse_line(&format!("ask {words}")) else { panic!() };
            assert_eq!(text.join(" "), words);
        }
    }

    #[test]
    fn help_exits_0_and_a_mistake_2() {
        let code = |line| parse_line(line).err().map(|error| error.exit_code());
        for line in ["help", "--help", "-h", "help tell", "park --help"] {
            assert_eq!(code(line), Some(0), "{line}");
        }
        for line in [
            "",
            "ps",
            "inbox more",
            "park --until soon",
            "park --until 1h --ask Well",
            "spawn worker",
            "spawn worker --request a --request-file b",
            "say 1234",
        ] {
            assert_eq!(code(line), Some(2), "{line}");
        }
    }
}

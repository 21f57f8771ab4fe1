//! `agentd tell`, `ask` and `inbox`, as the session runs them.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::Duration;

use agentd_core::container::TALK_SOCKET;
use agentd_core::talk::check_text;
use agentd_protocol::talk::{Reply, Request};

const USAGE: &str = "In a session, agentd talks to the operator:
  agentd tell TEXT    sends a note
  agentd ask TEXT     sends a question, waits, and prints the answer
  agentd inbox        prints the messages that are still unread";

pub fn talk(words: &[String]) -> ExitCode {
    let text = words.get(1..).unwrap_or_default().join(" ");
    let checked = check_text(&text);
    let request = match words.first().map(String::as_str) {
        Some("tell") => checked.map(|()| Request::Tell(text)),
        Some("ask") => checked.map(|()| Request::Ask { id: uuid::Uuid::new_v4(), text }),
        Some("inbox") if text.is_empty() => Ok(Request::Inbox),
        first => {
            eprintln!("{USAGE}");
            return ExitCode::from(if matches!(first, Some("help" | "--help" | "-h")) {
                0
            } else {
                2
            });
        }
    };
    match request.and_then(|request| {
        exchange(&request, None).map_err(|error| format!("cannot reach the daemon: {error}"))?
    }) {
        Ok(lines) => {
            let _ = lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"));
            ExitCode::SUCCESS
        }
        Err(problem) => {
            eprintln!("agentd: {problem}");
            ExitCode::FAILURE
        }
    }
}

/// Init keeps the socket open, so after a restart the next try waits for the new daemon. Running
/// out of `patience` is `WouldBlock`.
pub fn exchange(request: &Request, patience: Option<Duration>) -> io::Result<Reply> {
    let line = serde_json::to_string(request)? + "\n";
    loop {
        let (mut daemon, mut reply) = (UnixStream::connect(TALK_SOCKET)?, String::new());
        daemon.set_read_timeout(patience)?;
        let read = daemon
            .write_all(line.as_bytes())
            .and_then(|()| BufReader::new(&daemon).read_line(&mut reply));
        match read {
            Ok(_) if reply.ends_with('\n') => return Ok(serde_json::from_str(&reply)?),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

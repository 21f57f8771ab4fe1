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
        Some("help" | "--help" | "-h") => return usage(ExitCode::SUCCESS),
        _ => return usage(ExitCode::from(2)),
    };

    match request.and_then(|request| ask_daemon(&request)) {
        Ok(lines) => {
            let _ = print(&lines);
            ExitCode::SUCCESS
        }
        Err(problem) => {
            eprintln!("agentd: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn usage(code: ExitCode) -> ExitCode {
    eprintln!("{USAGE}");
    code
}

fn ask_daemon(request: &Request) -> Reply {
    exchange(request, None).map_err(|error| format!("cannot reach the daemon: {error}"))?
}

fn print(lines: &[String]) -> io::Result<()> {
    for line in lines {
        writeln!(io::stdout(), "{line}")?;
    }
    Ok(())
}

/// Init keeps the socket open, so after a restart the next try waits for the new daemon. Running
/// out of `timeout` is `WouldBlock`.
pub fn exchange(request: &Request, timeout: Option<Duration>) -> io::Result<Reply> {
    let line = serde_json::to_string(request)? + "\n";
    loop {
        let mut daemon = UnixStream::connect(TALK_SOCKET)?;
        daemon.set_read_timeout(timeout)?;

        let mut reply = String::new();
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

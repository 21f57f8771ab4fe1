//! One request and its reply, repeated until a daemon has answered.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::container::TALK_SOCKET;
use agentd_protocol::talk::{Reply, Request};

use super::patience::Patience;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The sentence names the cause.
    #[error("{0}")]
    Refused(String),
    /// The caller's [`Patience`] has ended.
    #[error("no reply came in time")]
    GaveUp,
    #[error("cannot reach the daemon: {0}")]
    Unreachable(io::Error),
    #[error("the daemon's reply cannot be read")]
    Unreadable,
    #[error("cannot write {0}: {1}")]
    Unwritable(String, io::Error),
}

/// Returns the reply's lines.
pub fn exchange(request: &Request, patience: &Patience) -> Result<Vec<String>, Error> {
    exchange_and_read(request, patience, |lines, _| Ok(Some(lines)))
}

/// `read_rest` gets the reply's lines and the bytes that follow them. It returns `None` if those
/// were cut short.
pub fn exchange_and_read<T>(
    request: &Request,
    patience: &Patience,
    mut read_rest: impl FnMut(Vec<String>, &mut dyn BufRead) -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let line = serde_json::to_string(request).expect("a request is plain data") + "\n";
    loop {
        // Init keeps the socket open, so after a restart this waits for the new daemon.
        let daemon = Arc::new(UnixStream::connect(TALK_SOCKET).map_err(Error::Unreachable)?);
        if !patience.watch(&daemon).map_err(Error::Unreachable)? {
            return Err(Error::GaveUp);
        }

        let mut reader = BufReader::new(&*daemon);
        let mut reply = String::new();
        let sent = (&*daemon).write_all(line.as_bytes());
        match sent.and_then(|()| reader.read_line(&mut reply)) {
            Ok(_) if reply.ends_with('\n') => {
                let reply: Reply = serde_json::from_str(&reply).map_err(|_| Error::Unreadable)?;
                if let Some(result) = read_rest(reply.map_err(Error::Refused)?, &mut reader)? {
                    return Ok(result);
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(Error::GaveUp),
            _ => {}
        }
        std::thread::sleep(RETRY_PAUSE);
    }
}

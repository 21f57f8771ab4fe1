//! Follows a session's feed, across restarts of the daemon.

use std::io::{self, IsTerminal, Write};

use agentd_core::names::SessionId;
use agentd_core::output::{Chunk, Stream};
use agentd_core::units::show_size;
use agentd_protocol::api::{FeedQuery, News, Session};
use agentd_protocol::frame::Frame;
use anyhow::{Result, bail};
use bytes::BytesMut;

use crate::client::{Client, ConnectionLost, Outage};
use crate::console::tell;
use crate::failure::Failure;

/// Where a session's output goes.
pub struct Terminal {
    stdout: Box<dyn Write + Send>,
    stderr: Box<dyn Write + Send>,
    /// Whether stderr's last line is unfinished, so that ours would be glued to it.
    is_mid_line: bool,
    /// Whether a closed stdout ends the command.
    needs_reader: bool,
}

impl Terminal {
    /// With `json`, stdout is kept for the command's own answer.
    pub fn for_run(json: bool) -> Self {
        let stdout =
            if json { without_escapes(io::stderr()) } else { without_escapes(io::stdout()) };
        Self {
            stdout,
            stderr: without_escapes(io::stderr()),
            is_mid_line: false,
            needs_reader: false,
        }
    }

    /// Both streams on stdout, as in `output.log`.
    pub fn for_logs() -> Self {
        Self {
            stdout: without_escapes(io::stdout()),
            stderr: without_escapes(io::stdout()),
            is_mid_line: false,
            needs_reader: true,
        }
    }

    fn write(&mut self, Chunk { stream, bytes, .. }: &Chunk) -> Result<()> {
        let shares_our_line = *stream == Stream::Stderr || io::stdout().is_terminal();
        if shares_our_line {
            self.is_mid_line = !self.needs_reader && !bytes.ends_with(b"\n");
        }

        let target = match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        };
        match target.write_all(bytes).and_then(|()| target.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && !self.needs_reader => Ok(()),
            written => Ok(written?),
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            let _ = writeln!(io::stderr());
        }
    }
}

/// A session must not steer the operator's terminal. A pipe or a file gets the exact bytes.
fn without_escapes(
    stream: impl anstream::stream::RawStream + anstream::stream::AsLockedWrite + Send + 'static,
) -> Box<dyn Write + Send> {
    if stream.is_terminal() {
        Box::new(anstream::StripStream::new(stream))
    } else {
        Box::new(stream)
    }
}

/// Returns the session once it is sealed or, without `until_sealed`, once its output so far is out.
pub async fn follow(
    client: &Client,
    id: SessionId,
    terminal: Option<&mut Terminal>,
    until_sealed: bool,
) -> Result<Session> {
    let mut feed = Feed { id, terminal, until_sealed, position: 0, outage: Outage::default() };
    loop {
        let result = feed.read(client).await;
        if let Some(terminal) = &mut feed.terminal {
            terminal.end_line();
        }

        match result {
            Ok(session) => return Ok(session),
            Err(error) => feed.outage.wait_to_retry(error).await?,
        }
    }
}

/// What lasts from one connection to the next.
struct Feed<'a> {
    id: SessionId,
    terminal: Option<&'a mut Terminal>,
    until_sealed: bool,
    /// How far the output has been shown.
    position: u64,
    outage: Outage,
}

impl Feed<'_> {
    /// Reads one connection to its end.
    async fn read(&mut self, client: &Client) -> Result<Session> {
        let from = if self.terminal.is_some() { Some(self.position) } else { None };
        let query = FeedQuery { from, tail: None, follow: self.until_sealed };
        let mut response =
            client.stream(&["sessions", &self.id.to_string(), "feed"], &query).await?;
        self.outage = Outage::default();

        let mut buffer = BytesMut::new();
        while let Some(bytes) = response.chunk().await.map_err(|error| client.lost(&error))? {
            buffer.extend_from_slice(&bytes);
            while let Some(frame) = Frame::decode(&mut buffer)? {
                match frame {
                    Frame::Output(chunk) => self.show_output(&chunk)?,
                    Frame::Message(News::Progress(progress)) => self.show_progress(&progress),
                    Frame::Message(News::Session(session)) => return Ok(*session),
                    Frame::Message(News::SealFailed(cause)) => bail!(self.not_sealed(&cause)),
                }
            }
        }
        bail!(ConnectionLost { was_connected: true })
    }

    fn show_output(&mut self, chunk: &Chunk) -> Result<()> {
        let Some(terminal) = &mut self.terminal else { return Ok(()) };

        let missed = chunk.position - self.position;
        if missed > 0 {
            terminal.end_line();
            let size = show_size(missed);
            tell(&format!("{size} of output are left out here, because of limits.output"));
        }

        self.position = chunk.end();
        terminal.write(chunk)
    }

    fn show_progress(&self, progress: &str) {
        if self.until_sealed {
            tell(progress);
        }
    }

    fn not_sealed(&self, cause: &str) -> Failure {
        let id = self.id;
        Failure::infrastructure(format!(
            "the record of session {id} is not sealed: {cause}. The daemon keeps trying"
        ))
    }
}

//! `agentd shell`. Init hands over the terminal itself, so it outlasts a restart of the daemon.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::process::ExitCode;

use agentd_guest::Shell;
use agentd_host::blocking;
use agentd_protocol::api::ShellAccess;
use anyhow::{Context, Result};
use nix::libc;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use super::client::Client;

const END_OF_FILE: u8 = 4;

pub async fn open(client: &Client, id: &str, command: Vec<String>) -> Result<ExitCode> {
    let ShellAccess { folder } = client.post_once(&["sessions", id, "shell"], &()).await?;
    let mut resizes = signal(SignalKind::window_change())?;
    let (size, term) = (own_size(), std::env::var("TERM").unwrap_or("dumb".into()));
    let shell = Shell { command, term, rows: size.ws_row, columns: size.ws_col };
    let (terminal, mut init) = agentd_guest::fetch_terminal(&folder, shell)
        .context("cannot open a terminal in the session")?;
    let _raw = RawMode::enter();
    let (mut keys, screen) = (terminal.try_clone()?, terminal.try_clone()?);
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut keys).and_then(|_| keys.write_all(&[END_OF_FILE]))
    });
    let mut shown = tokio::spawn(blocking(move || show(screen)));
    let mut exit = std::pin::pin!(blocking(move || {
        let mut code = [1];
        let _ = init.read_exact(&mut code);
        code[0]
    }));
    loop {
        tokio::select! {
            code = &mut exit => {
                // A job that was left in the background keeps the terminal open.
                let _ = tokio::time::timeout(std::time::Duration::from_millis(500), &mut shown).await;
                return Ok(code.into());
            }
            // SAFETY: the request reads one `winsize`.
            _ = resizes.recv() => unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &own_size()); },
        }
    }
}

fn show(mut screen: File) -> io::Result<()> {
    let mut buffer = [0; 8192];
    while let length @ 1.. = screen.read(&mut buffer)? {
        io::stdout().write_all(&buffer[..length])?;
        io::stdout().flush()?;
    }
    Ok(())
}

fn own_size() -> libc::winsize {
    let mut size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one `winsize`, or fails and leaves it alone.
    unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &mut size) };
    size
}

/// The terminal's settings from before, which come back when this is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}

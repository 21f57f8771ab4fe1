//! The side outside the container. `folder` holds init's socket, and every call blocks.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use agentd_core::network::Relays;
use agentd_protocol::link::HANDOVER_SOCKET;

use super::wire::{self, Descriptors, Request};
use crate::job::Shell;

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Sockets {
    pub talk: UnixListener,
    /// The resolver's socket, and the listeners.
    pub gateway: Option<(UdpSocket, Vec<TcpListener>)>,
}

pub fn fetch_sockets(folder: &Path, relays: Option<Relays>) -> io::Result<Sockets> {
    let init = send_request(folder, &Request::Sockets(relays))?;
    let Descriptors { first: talk, mut others } = wire::receive(&init)?;

    let resolver = others.next().map(UdpSocket::from);
    let listeners = others.map(TcpListener::from).collect();
    Ok(Sockets { talk: talk.into(), gateway: resolver.map(|resolver| (resolver, listeners)) })
}

/// Starts a shell. Returns its terminal, and a stream that gives its exit code as one byte.
pub fn fetch_terminal(folder: &Path, shell: Shell) -> io::Result<(File, UnixStream)> {
    let init = send_request(folder, &Request::Terminal(shell))?;
    let terminal = wire::receive(&init)?.first;

    init.set_read_timeout(None)?;
    Ok((terminal.into(), init))
}

fn send_request(folder: &Path, request: &Request) -> io::Result<UnixStream> {
    let mut init = agentd_host::net::connect_in(folder, HANDOVER_SOCKET)?;
    init.set_read_timeout(Some(REPLY_TIMEOUT))?;
    init.write_all(&serde_json::to_vec(request)?)?;
    init.shutdown(Shutdown::Write)?;
    Ok(init)
}

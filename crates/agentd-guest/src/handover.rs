//! Init opens sockets and terminals inside the container, and hands their descriptors out.
//!
//! No byte of traffic then passes through init. It keeps its copies of the sockets, so while no
//! daemon is there, connections wait instead of being refused.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use agentd_core::container::TALK_SOCKET;
use agentd_core::network::{DNS_ADDRESS, PROXY_ADDRESS, Relays};
use agentd_protocol::link::HANDOVER_SOCKET;
use nix::libc;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};

use crate::processes::Processes;

/// The most that Linux passes in one message.
const MOST_SOCKETS: usize = 253;

#[derive(Serialize, Deserialize)]
enum Request {
    /// Without relays, the session has no gateway.
    Sockets(Option<Relays>),
    Terminal(Shell),
}

#[derive(Serialize, Deserialize)]
pub struct Shell {
    /// If it is empty, the image's shell.
    pub command: Vec<String>,
    pub term: String,
    pub rows: u16,
    pub columns: u16,
}

pub struct Sockets {
    pub talk: UnixListener,
    /// The resolver's socket, and the listeners.
    pub gateway: Option<(UdpSocket, Vec<TcpListener>)>,
}

/// Init's side, with the sockets that it opened for the first daemon that asked.
#[derive(Default)]
pub(crate) struct Handover(Vec<OwnedFd>);

impl Handover {
    pub fn serve(
        &mut self,
        mut caller: UnixStream,
        processes: Option<&mut Processes>,
    ) -> io::Result<()> {
        caller.set_read_timeout(Some(Duration::from_secs(2)))?;
        let served = match serde_json::from_reader(io::BufReader::new(&caller))? {
            Request::Sockets(_) if !self.0.is_empty() => send(&caller, &self.0),
            Request::Sockets(relays) => open(relays).and_then(|sockets| {
                self.0 = sockets;
                send(&caller, &self.0)
            }),
            Request::Terminal(shell) => match processes {
                Some(processes) => processes
                    .open_terminal(&shell, caller.try_clone()?)
                    .and_then(|terminal| send(&caller, &[terminal])),
                None => Err(io::Error::other("the session is not running")),
            },
        };
        served.or_else(|error| write!(caller, "{error}"))
    }
}

fn send(caller: &UnixStream, descriptors: &[OwnedFd]) -> io::Result<()> {
    let numbers: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&numbers)];
    sendmsg::<()>(
        caller.as_raw_fd(),
        &[IoSlice::new(b"ok")],
        &rights,
        MsgFlags::MSG_NOSIGNAL,
        None,
    )?;
    Ok(())
}

fn open(relays: Option<Relays>) -> io::Result<Vec<OwnedFd>> {
    let mut sockets = vec![UnixListener::bind(TALK_SOCKET)?.into()];
    let Some(Relays { addresses, listeners }) = relays else { return Ok(sockets) };
    let resolver = UdpSocket::bind(DNS_ADDRESS)?;
    for (index, address) in addresses.into_iter().enumerate() {
        add_to_loopback(&resolver, index, address)?;
    }
    sockets.push(resolver.into());
    for address in [PROXY_ADDRESS].into_iter().chain(listeners) {
        let listener = TcpListener::bind(address)
            .map_err(|error| io::Error::other(format!("{address}: {error}")))?;
        sockets.push(listener.into());
    }
    Ok(sockets)
}

fn add_to_loopback(any_socket: &UdpSocket, index: usize, address: Ipv4Addr) -> io::Result<()> {
    for (request, value) in
        [(libc::SIOCSIFADDR, address), (libc::SIOCSIFNETMASK, Ipv4Addr::BROADCAST)]
    {
        // A `struct ifreq`: the alias's name, then a `sockaddr_in`.
        let mut interface = [0u8; size_of::<libc::ifreq>()];
        write!(&mut interface[..libc::IFNAMSIZ], "lo:{index}")?;
        let socket_address =
            [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0, 0], &value.octets()].concat();
        (&mut interface[libc::IFNAMSIZ..]).write_all(&socket_address)?;
        // SAFETY: the buffer has the size that both requests read.
        nix::errno::Errno::result(unsafe {
            libc::ioctl(any_socket.as_raw_fd(), request as _, interface.as_ptr())
        })?;
    }
    Ok(())
}

/// The daemon's side. `folder` holds init's socket. It blocks.
pub fn fetch_sockets(folder: &Path, relays: Option<Relays>) -> io::Result<Sockets> {
    let (_, talk, mut others) = ask(folder, &Request::Sockets(relays))?;
    let gateway = others.next().map(|resolver| (resolver.into(), others.map(Into::into).collect()));
    Ok(Sockets { talk: talk.into(), gateway })
}

/// Starts a shell. Returns its terminal, and a stream that gives its exit code as one byte.
pub fn fetch_terminal(folder: &Path, shell: Shell) -> io::Result<(File, UnixStream)> {
    let (init, terminal, _) = ask(folder, &Request::Terminal(shell))?;
    init.set_read_timeout(None)?;
    Ok((terminal.into(), init))
}

fn ask(
    folder: &Path,
    request: &Request,
) -> io::Result<(UnixStream, OwnedFd, impl Iterator<Item = OwnedFd> + use<>)> {
    let mut init = agentd_host::file::connect_in(folder, HANDOVER_SOCKET)?;
    init.set_read_timeout(Some(Duration::from_secs(30)))?;
    init.write_all(&serde_json::to_vec(request)?)?;
    init.shutdown(Shutdown::Write)?;
    let (mut text, mut space) = ([0; 512], nix::cmsg_space!([RawFd; MOST_SOCKETS]));
    let mut parts = [IoSliceMut::new(&mut text)];
    let message = loop {
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        match recvmsg::<()>(init.as_raw_fd(), &mut parts, Some(&mut space), flags) {
            // With a timeout on the socket, the end of any child of ours can cause this.
            Err(nix::errno::Errno::EINTR) => {}
            received => break received?,
        }
    };
    let numbers = message.cmsgs()?.flat_map(|part| {
        if let ControlMessageOwned::ScmRights(numbers) = part { numbers } else { Vec::new() }
    });
    // SAFETY: the kernel has just made these descriptors for this process, and nothing else owns
    // them.
    let mut received = numbers
        .map(|number| unsafe { OwnedFd::from_raw_fd(number) })
        .collect::<Vec<_>>()
        .into_iter();
    let length = message.bytes;
    let first = received
        .next()
        .ok_or_else(|| io::Error::other(String::from_utf8_lossy(&text[..length]).into_owned()))?;
    Ok((init, first, received))
}

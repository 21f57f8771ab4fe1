//! Init opens the gateway's sockets in the container's network, and hands them to the daemon.
//!
//! No byte of traffic then passes through init. It keeps its copies, so while no daemon is there,
//! connections wait instead of being refused.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use agentd_core::network::{DNS_ADDRESS, PROXY_ADDRESS, Relays};
use nix::libc;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// The most that Linux passes in one message.
const MOST_SOCKETS: usize = 253;

/// The resolver's socket, then the listeners.
#[derive(Default)]
pub(crate) struct Sockets(Vec<OwnedFd>);

impl Sockets {
    /// Init's side. The sockets are opened for the first daemon that asks.
    pub fn offer(&mut self, mut daemon: UnixStream) -> io::Result<()> {
        daemon.set_read_timeout(Some(Duration::from_secs(2)))?;
        let relays: Relays = serde_json::from_reader(io::BufReader::new(&daemon))?;
        if self.0.is_empty() {
            match open(relays) {
                Ok(sockets) => self.0 = sockets,
                Err(error) => return write!(daemon, "{error}"),
            }
        }
        let numbers: Vec<RawFd> = self.0.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = [ControlMessage::ScmRights(&numbers)];
        sendmsg::<()>(
            daemon.as_raw_fd(),
            &[IoSlice::new(b"ok")],
            &rights,
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        Ok(())
    }
}

fn open(Relays { addresses, listeners }: Relays) -> io::Result<Vec<OwnedFd>> {
    let resolver = UdpSocket::bind(DNS_ADDRESS)?;
    for (index, address) in addresses.into_iter().enumerate() {
        add_to_loopback(&resolver, index, address)?;
    }
    let mut sockets = vec![resolver.into()];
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

/// The daemon's side. It blocks.
pub fn fetch_sockets(
    mut init: UnixStream,
    relays: &Relays,
) -> io::Result<(UdpSocket, Vec<TcpListener>)> {
    init.set_read_timeout(Some(Duration::from_secs(30)))?;
    init.write_all(&serde_json::to_vec(relays)?)?;
    init.shutdown(Shutdown::Write)?;
    let (mut text, mut space) = ([0; 512], nix::cmsg_space!([RawFd; MOST_SOCKETS]));
    let mut parts = [IoSliceMut::new(&mut text)];
    let message =
        recvmsg::<()>(init.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let numbers = message.cmsgs()?.flat_map(|part| {
        if let ControlMessageOwned::ScmRights(numbers) = part { numbers } else { Vec::new() }
    });
    // SAFETY: the kernel has just made these descriptors for this process, and nothing else owns them.
    let mut sockets = numbers
        .map(|number| unsafe { OwnedFd::from_raw_fd(number) })
        .collect::<Vec<_>>()
        .into_iter();
    let length = message.bytes;
    match sockets.next() {
        Some(resolver) => Ok((resolver.into(), sockets.map(Into::into).collect())),
        None => Err(io::Error::other(format!(
            "init could not listen: {}",
            String::from_utf8_lossy(&text[..length])
        ))),
    }
}

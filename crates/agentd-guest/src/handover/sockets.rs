//! The sockets that init opens in the container.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;

use agentd_core::container::TALK_SOCKET;
use agentd_core::network::{DNS_ADDRESS, PROXY_ADDRESS, Relays};
use nix::errno::Errno;
use nix::libc;

/// In this order: the socket of `agentd tell`, the resolver, the proxy and the relays.
pub fn open(relays: Option<Relays>) -> io::Result<Vec<OwnedFd>> {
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
    let settings = [(libc::SIOCSIFADDR, address), (libc::SIOCSIFNETMASK, Ipv4Addr::BROADCAST)];
    for (request, value) in settings {
        // A `struct ifreq`: the alias's name, then a `sockaddr_in`.
        let mut interface = [0u8; size_of::<libc::ifreq>()];
        let (mut name, mut socket_address) = interface.split_at_mut(libc::IFNAMSIZ);
        write!(name, "lo:{index}")?;

        let port = 0u16;
        socket_address.write_all(&(libc::AF_INET as u16).to_ne_bytes())?;
        socket_address.write_all(&port.to_be_bytes())?;
        socket_address.write_all(&value.octets())?;

        // SAFETY: the buffer has the size that both requests read.
        let result =
            unsafe { libc::ioctl(any_socket.as_raw_fd(), request as _, interface.as_ptr()) };
        Errno::result(result)?;
    }
    Ok(())
}

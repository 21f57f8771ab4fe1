//! Sockets. Incoming traffic comes as streams, so that its readers need not know how it travels.

use std::fs::File;
use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UdpSocket, UnixListener};

use crate::selinux;

/// After a failure to accept. Descriptors have run out, most likely, and some will be freed.
const PAUSE: Duration = Duration::from_millis(100);

const MAX_DATAGRAM_BYTES: usize = 1500;

/// A byte stream in both directions.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static> Duplex for T {}

pub struct Connection {
    /// The address that the client connected to.
    pub destination: SocketAddrV4,
    pub stream: Box<dyn Duplex>,
}

pub struct Datagram {
    pub bytes: Vec<u8>,
    pub reply: Box<dyn FnOnce(Vec<u8>) -> BoxFuture<'static, ()> + Send>,
}

/// Connects to a container's socket, even in a folder whose path is longer than a socket's can be.
pub fn connect_in(folder: &Path, socket: &str) -> io::Result<UnixStream> {
    let handle = File::open(folder)?;
    let path = format!("/proc/self/fd/{}/{socket}", handle.as_raw_fd());
    selinux::at_level_of(Path::new(&path), || UnixStream::connect(&path))
}

pub fn tcp_connections(
    listener: std::net::TcpListener,
) -> io::Result<BoxStream<'static, Connection>> {
    listener.set_nonblocking(true)?;
    let accept = async |listener: TcpListener| loop {
        let stream = persistently(|| listener.accept()).await.0;
        let _ = stream.set_nodelay(true);
        if let Ok(SocketAddr::V4(destination)) = stream.local_addr() {
            break Some((Connection { destination, stream: Box::new(stream) }, listener));
        }
    };
    Ok(stream::unfold(TcpListener::from_std(listener)?, accept).boxed())
}

pub fn unix_connections(
    listener: std::os::unix::net::UnixListener,
) -> io::Result<BoxStream<'static, Box<dyn Duplex>>> {
    listener.set_nonblocking(true)?;
    let accept = async |listener: UnixListener| {
        let stream: Box<dyn Duplex> = Box::new(persistently(|| listener.accept()).await.0);
        Some((stream, listener))
    };
    Ok(stream::unfold(UnixListener::from_std(listener)?, accept).boxed())
}

pub fn datagrams(socket: std::net::UdpSocket) -> io::Result<BoxStream<'static, Datagram>> {
    socket.set_nonblocking(true)?;
    let receive = async |socket: Arc<UdpSocket>| {
        let (bytes, sender) = persistently(|| receive_one(&socket)).await;
        let replier = Arc::clone(&socket);
        let reply = move |bytes: Vec<u8>| {
            async move { drop(replier.send_to(&bytes, sender).await) }.boxed()
        };
        Some((Datagram { bytes, reply: Box::new(reply) }, socket))
    };
    Ok(stream::unfold(Arc::new(UdpSocket::from_std(socket)?), receive).boxed())
}

async fn receive_one(socket: &UdpSocket) -> io::Result<(Vec<u8>, SocketAddr)> {
    let mut bytes = Vec::with_capacity(MAX_DATAGRAM_BYTES);
    let (_, sender) = socket.recv_buf_from(&mut bytes).await?;
    Ok((bytes, sender))
}

/// Repeats an accept until it succeeds. A listener's errors all pass.
pub async fn persistently<T, Accept>(accept: impl Fn() -> Accept) -> T
where
    Accept: Future<Output = io::Result<T>>,
{
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}

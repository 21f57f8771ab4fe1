//! Init's two sockets, as the host reaches them.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_core::network::Relays;
use agentd_host::{blocking, net};
use agentd_protocol::link::{HANDOVER_SOCKET, SOCKET, ToInit};
use futures_util::{StreamExt, stream};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use crate::engine::Incoming;
use crate::link::{Link, LinkError};

/// One at each tick of the timer, which is a millisecond.
const EARLY_LOOKS: usize = 200;
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct InitSockets {
    /// Where they are once the job may start, which is out of the container's sight.
    pub folder: PathBuf,
}

impl InitSockets {
    /// Waits for a new init to listen in `mounted`, then moves its sockets away. The session, which
    /// starts later, can neither reach them nor put its own in their place. Also returns init's
    /// process id, unless the daemon is in a namespace that hides it.
    pub async fn take_over(&self, mounted: &Path) -> Result<(Link, Option<u32>), LinkError> {
        let mut pause = Duration::from_millis(1);
        let stream = loop {
            match connect_in(mounted) {
                Err(error) if is_nobody_there(&error) => sleep(pause).await,
                connected => break connected?,
            }
            pause = pause.mul_f32(1.1).min(Duration::from_millis(50));
        };
        let pid = stream.peer_cred()?.pid().filter(|pid| *pid > 0).map(|pid| pid as u32);
        let link = Link::open(Box::new(stream)).await?;

        for name in [SOCKET, HANDOVER_SOCKET] {
            fs::rename(mounted.join(name), self.folder.join(name))?;
        }
        Ok((link, pid))
    }

    /// `None` if no init listens any more.
    pub async fn connect(&self) -> Result<Option<Link>, LinkError> {
        match connect_in(&self.folder) {
            Err(error) if is_nobody_there(&error) => Ok(None),
            connected => Link::open(Box::new(connected?)).await.map(Some),
        }
    }

    /// Lets init exit, and waits for that: removing a live container takes five times as long.
    pub async fn release(&self) {
        let released = async {
            let Ok(Some(mut link)) = self.connect().await else { return };
            link.send(ToInit::Release);
            while link.receive().await.is_ok() {}
        };
        let _ = timeout(RELEASE_PATIENCE, released).await;
    }

    /// Has init open the session's sockets, and takes their descriptors.
    pub async fn listen(&self, relays: Option<Relays>) -> io::Result<Incoming> {
        let folder = self.folder.clone();
        let sockets = blocking(move || agentd_guest::fetch_sockets(&folder, relays)).await?;
        let mut incoming = Incoming {
            talk: net::unix_connections(sockets.talk)?,
            lookups: stream::empty().boxed(),
            connections: stream::empty().boxed(),
        };
        if let Some((resolver, listeners)) = sockets.gateway {
            let each: io::Result<Vec<_>> =
                listeners.into_iter().map(net::tcp_connections).collect();
            incoming.connections = stream::select_all(each?).boxed();
            incoming.lookups = net::datagrams(resolver)?;
        }
        Ok(incoming)
    }
}

/// Whether a new init's socket appears within a moment.
pub async fn appears_soon(mounted: &Path) -> bool {
    let socket = mounted.join(SOCKET);
    for _ in 0..EARLY_LOOKS {
        sleep(Duration::from_micros(1)).await;
        if socket.exists() {
            return true;
        }
    }
    false
}

fn connect_in(folder: &Path) -> io::Result<UnixStream> {
    let stream = net::connect_in(folder, SOCKET)?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

fn is_nobody_there(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

//! Init's side.

use std::io::{self, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use agentd_core::network::Relays;

use super::sockets;
use super::wire::{self, Request};
use crate::job::{Processes, Shell};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Handover {
    /// Opened for the first daemon that asked.
    sockets: Vec<OwnedFd>,
}

impl Handover {
    pub fn serve(
        &mut self,
        mut caller: UnixStream,
        processes: Option<&mut Processes>,
    ) -> io::Result<()> {
        caller.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let served = match serde_json::from_reader(BufReader::new(&caller))? {
            Request::Sockets(relays) => self.send_sockets(&caller, relays),
            Request::Terminal(shell) => send_terminal(&caller, &shell, processes),
        };

        if let Err(error) = served {
            write!(caller, "{error}")?;
        }
        Ok(())
    }

    fn send_sockets(&mut self, caller: &UnixStream, relays: Option<Relays>) -> io::Result<()> {
        if self.sockets.is_empty() {
            self.sockets = sockets::open(relays)?;
        }
        wire::send(caller, &self.sockets)
    }
}

fn send_terminal(
    caller: &UnixStream,
    shell: &Shell,
    processes: Option<&mut Processes>,
) -> io::Result<()> {
    let Some(processes) = processes else {
        return Err(io::Error::other("the session is not running"));
    };

    let terminal = processes.open_terminal(shell, caller.try_clone()?)?;
    wire::send(caller, &[terminal])
}

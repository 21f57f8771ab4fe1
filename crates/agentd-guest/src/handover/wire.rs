//! The handover's messages: a request as JSON, then descriptors, or else the text of an error.
//!
//! A daemon adopts sessions whose init is older than itself, so none of this may change.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use agentd_core::network::Relays;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};

use crate::job::Shell;

/// The most that Linux passes in one message.
const MAX_DESCRIPTORS: usize = 253;
const MAX_ERROR_BYTES: usize = 512;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Without relays, the session has no gateway.
    Sockets(Option<Relays>),
    Terminal(Shell),
}

pub struct Descriptors {
    pub first: OwnedFd,
    pub others: std::vec::IntoIter<OwnedFd>,
}

pub fn send(caller: &UnixStream, descriptors: &[OwnedFd]) -> io::Result<()> {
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

/// A reply without descriptors is init's error.
pub fn receive(init: &UnixStream) -> io::Result<Descriptors> {
    let mut text = [0; MAX_ERROR_BYTES];
    let mut parts = [IoSliceMut::new(&mut text)];
    let mut space = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
    let message = loop {
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        match recvmsg::<()>(init.as_raw_fd(), &mut parts, Some(&mut space), flags) {
            // With a timeout on the socket, the end of any child of ours can cause this.
            Err(Errno::EINTR) => {}
            received => break received?,
        }
    };

    let mut descriptors = Vec::new();
    for part in message.cmsgs()? {
        let ControlMessageOwned::ScmRights(numbers) = part else { continue };
        for number in numbers {
            // SAFETY: the kernel has just made this descriptor for this process, and nothing else
            // owns it.
            descriptors.push(unsafe { OwnedFd::from_raw_fd(number) });
        }
    }

    let length = message.bytes;
    let mut others = descriptors.into_iter();
    match others.next() {
        Some(first) => Ok(Descriptors { first, others }),
        None => Err(io::Error::other(String::from_utf8_lossy(&text[..length]).into_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_written_as_the_first_init_reads_them() {
        let json = |request| serde_json::to_string(&request).unwrap();
        let relays = Relays {
            addresses: ["10.0.0.1".parse().unwrap()].into(),
            listeners: vec!["0.0.0.0:443".parse().unwrap()],
        };
        let shell =
            Shell { command: vec!["sh".into()], term: "xterm".into(), rows: 24, columns: 80 };

        assert_eq!(json(Request::Sockets(None)), r#"{"Sockets":null}"#);
        assert_eq!(
            json(Request::Sockets(Some(relays))),
            r#"{"Sockets":{"addresses":["10.0.0.1"],"listeners":["0.0.0.0:443"]}}"#
        );
        assert_eq!(
            json(Request::Terminal(shell)),
            r#"{"Terminal":{"command":["sh"],"term":"xterm","rows":24,"columns":80}}"#
        );
    }
}

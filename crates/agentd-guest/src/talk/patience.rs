//! When a caller gives up waiting for a reply.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// For one call. The default waits for ever, or until a clone of it is ended.
#[derive(Clone, Default)]
pub struct Patience {
    deadline: Option<Instant>,
    call: Arc<Mutex<Call>>,
}

#[derive(Default)]
struct Call {
    is_ended: bool,
    connection: Weak<UnixStream>,
}

impl Patience {
    /// The time counts from now.
    pub fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { deadline, ..Self::default() }
    }

    /// Gives up now, from another thread. The daemon sees the caller hang up.
    pub fn end(&self) {
        let mut call = self.call.lock().unwrap();
        call.is_ended = true;
        if let Some(connection) = call.connection.upgrade() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Makes reads of `connection` end when the patience does. False if it already has.
    pub(super) fn watch(&self, connection: &Arc<UnixStream>) -> io::Result<bool> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut call = self.call.lock().unwrap();
        if call.is_ended || left == Some(Duration::ZERO) {
            return Ok(false);
        }

        connection.set_read_timeout(left)?;
        call.connection = Arc::downgrade(connection);
        Ok(true)
    }
}

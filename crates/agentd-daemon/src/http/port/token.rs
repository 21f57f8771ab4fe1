//! The token that opens the API on the port.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use agentd_host::file;
use tokio::sync::watch;

const TOKEN_BYTES: usize = 32;

pub struct Token {
    path: PathBuf,
    value: watch::Sender<String>,
    /// Apart from the value, so that no request waits for the disk.
    writing: Mutex<()>,
}

impl Token {
    /// A file that holds anything but a whole token must not become an easy one.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let stored = file::optional(std::fs::read(&path))?
            .and_then(|text| hex::decode(text.trim_ascii()).ok());
        let token = Self { path, value: watch::Sender::default(), writing: Mutex::default() };
        match stored.filter(|bytes| bytes.len() == TOKEN_BYTES) {
            Some(bytes) => token.store(&bytes)?,
            None => token.replace()?,
        }
        Ok(token)
    }

    /// It blocks.
    pub fn replace(&self) -> io::Result<()> {
        let mut bytes = [0; TOKEN_BYTES];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        self.store(&bytes)
    }

    fn store(&self, bytes: &[u8]) -> io::Result<()> {
        let _turn = self.writing.lock().unwrap();
        let value = hex::encode(bytes);
        file::replace_durably(&self.path, 0o600, value.as_bytes())?;
        self.value.send_replace(value);
        Ok(())
    }

    pub fn expose(&self) -> String {
        self.value.borrow().clone()
    }

    pub fn replaced(&self) -> impl Future<Output = ()> + use<> {
        let mut value = self.value.subscribe();
        async move { drop(value.changed().await) }
    }
}

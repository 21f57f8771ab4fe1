//! What git stores in place of an LFS file.

use std::io;

use sha2::{Digest, Sha256};

/// The pointer for the content that is written to this.
#[derive(Default)]
pub struct Pointer {
    digest: Sha256,
    size: usize,
}

impl Pointer {
    pub fn text(self) -> String {
        let id = hex::encode(self.digest.finalize());
        let size = self.size;
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {size}\n")
    }
}

impl io::Write for Pointer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.digest.update(bytes);
        self.size += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

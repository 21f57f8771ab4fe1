//! Bytes that outlast this process without being in any file: a System V shared memory segment.
//! Only this user can read it, no container sees it, and a reboot clears it.

use std::io;
use std::mem::MaybeUninit;
use std::ptr;

use nix::errno::Errno;
use nix::libc;

#[derive(Clone, Copy)]
pub struct Escrow(libc::key_t);

impl Escrow {
    pub fn named(name: u32) -> Self {
        // Zero would mean a segment without a name.
        Self((name | 1) as libc::key_t)
    }

    /// Fails if the name is taken.
    pub fn deposit(self, bytes: &[u8]) -> io::Result<()> {
        let flags = libc::IPC_CREAT | libc::IPC_EXCL | 0o600;
        // SAFETY: the call takes no pointer.
        let id = Errno::result(unsafe { libc::shmget(self.0, bytes.len(), flags) })?;
        with_content(id, bytes.len(), |content| content.copy_from_slice(bytes))
    }

    pub fn read(self) -> Option<Vec<u8>> {
        let (id, length) = self.find()?;
        with_content(id, length, |content| content.to_vec()).ok()
    }

    pub fn clear(self) {
        if let Some((id, _)) = self.find() {
            // SAFETY: this command reads no buffer.
            unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        }
    }

    /// The segment's id and length, unless another user made it.
    fn find(self) -> Option<(i32, usize)> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: `status` is a valid place to write, and is read only after it has been written.
        let (id, status) = unsafe {
            let id = Errno::result(libc::shmget(self.0, 0, 0)).ok()?;
            Errno::result(libc::shmctl(id, libc::IPC_STAT, status.as_mut_ptr())).ok()?;
            (id, status.assume_init())
        };
        (status.shm_perm.cuid == nix::unistd::geteuid().as_raw()).then_some((id, status.shm_segsz))
    }
}

fn with_content<T>(id: i32, length: usize, work: impl FnOnce(&mut [u8]) -> T) -> io::Result<T> {
    // SAFETY: the segment has `length` bytes, and stays attached while `work` has them.
    unsafe {
        let start = Errno::result(libc::shmat(id, ptr::null(), 0))?;
        let value = work(std::slice::from_raw_parts_mut(start.cast(), length));
        libc::shmdt(start);
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deposit_stays_until_it_is_cleared_and_is_never_overwritten() {
        let escrow = Escrow::named(std::process::id() << 8);
        escrow.deposit(b"first").unwrap();
        assert!(escrow.deposit(b"other").is_err());
        assert_eq!(escrow.read().unwrap(), b"first");
        escrow.clear();
        assert_eq!(escrow.read(), None);
    }
}

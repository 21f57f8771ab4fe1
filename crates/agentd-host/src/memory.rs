//! The machine's memory, and ours: glibc keeps what a burst of work has freed, unless it is told
//! otherwise.

pub fn machine_bytes() -> u64 {
    nix::sys::sysinfo::sysinfo().map_or(0, |machine| machine.ram_total())
}

/// Only the first heap can shrink on request. Call this before there are threads.
pub fn use_one_heap() {
    // SAFETY: the call takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}

pub fn release() {
    // SAFETY: the call takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

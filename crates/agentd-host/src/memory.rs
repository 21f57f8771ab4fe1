//! The machine's memory, and ours. After a burst of work, glibc keeps what was freed, and the kernel
//! keeps every page of the executable mapped that was ever touched, unless they are told otherwise.

use std::ffi::{c_int, c_void};

use nix::libc;

pub fn machine_bytes() -> u64 {
    nix::sys::sysinfo::sysinfo().map_or(0, |machine| machine.ram_total())
}

/// Only the first heap can shrink on request. Call this before there are threads.
pub fn use_one_heap() {
    // SAFETY: the call takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn release() {
    // SAFETY: the call takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
    // SAFETY: the callback does not use the last argument.
    unsafe { libc::dl_iterate_phdr(Some(unmap_clean_pages), std::ptr::null_mut()) };
}

/// The pages stay in the kernel's cache until it needs the room, and come back when they are touched.
unsafe extern "C" fn unmap_clean_pages(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    _data: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid description, with that many headers.
    let (base, segments, page) = unsafe {
        let libc::dl_phdr_info { dlpi_addr, dlpi_phdr, dlpi_phnum, .. } = *object;
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        (dlpi_addr as usize, std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into()), page)
    };

    for segment in segments {
        // Whole pages only, since a neighbour may share the others.
        let start = base + segment.p_vaddr as usize;
        let end = (start + segment.p_filesz as usize) / page * page;
        let start = start.next_multiple_of(page);

        if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0 && start < end {
            // SAFETY: nothing has written to this segment, so the file has the same bytes.
            unsafe { libc::madvise(start as *mut c_void, end - start, libc::MADV_DONTNEED) };
        }
    }
    // The executable comes first, and this ends the walk. The libraries' pages are shared anyway.
    1
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::hint::black_box;
    use std::os::unix::fs::FileExt;

    use super::*;

    /// So large that no fault on a neighbour maps its middle.
    static CONSTANTS: [u8; 6 << 20] = [7; _];

    fn is_mapped(byte: &u8) -> bool {
        // SAFETY: the call takes no pointer.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let offset = std::ptr::from_ref(byte).addr() as u64 / page * 8;
        let mut entry = [0; 8];
        File::open("/proc/self/pagemap").unwrap().read_exact_at(&mut entry, offset).unwrap();
        u64::from_ne_bytes(entry) >> 63 == 1
    }

    #[test]
    fn pages_of_the_executable_are_given_back_and_return_when_touched() {
        let middle = &CONSTANTS[3 << 20];
        assert_eq!(*black_box(middle), 7);
        assert!(is_mapped(middle));

        release();

        assert!(!is_mapped(middle));
        assert_eq!(*black_box(middle), 7);
    }
}

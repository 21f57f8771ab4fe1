//! A copy of this executable that runs in any image.
//!
//! The copy comes with its own loader and libraries, so the image needs no libc.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentd_core::container::{GUEST, LOADER, launcher};
use agentd_core::text::short_digest;
use agentd_host::{file, tree};
use anyhow::{Context, Result};
use nix::libc;

const EXECUTABLE: &str = "/proc/self/exe";

#[derive(Default)]
pub struct Guest {
    /// The folder to mount at [`GUEST`].
    pub folder: PathBuf,
    /// The words that start init from there.
    pub init_command: Vec<String>,
}

impl Guest {
    /// Makes the copy in a folder under `guests`, unless it is there.
    pub fn install(guests: &Path) -> Result<Self> {
        let folder = copy_once(guests, &guest_files())
            .context("cannot copy agentd's executable into the state folder")?;
        let mut init_command = Vec::new();
        if folder.join(LOADER).exists() {
            init_command = vec![format!("{GUEST}/{LOADER}"), "--library-path".into(), GUEST.into()];
        }
        init_command.push(format!("{GUEST}/agentd"));
        Ok(Self { folder, init_command })
    }
}

/// Each file that this process runs from, with its name in the copy.
fn guest_files() -> Vec<(PathBuf, PathBuf)> {
    unsafe extern "C" fn note(
        info: *mut libc::dl_phdr_info,
        _: usize,
        files: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `files` is the vector given below.
        let (info, files) = unsafe { (&*info, &mut *files.cast::<Vec<(PathBuf, PathBuf)>>()) };
        if info.dlpi_name.is_null() {
            return 0;
        }
        // SAFETY: a name that is not null is a C string, and getauxval has no preconditions.
        let (name, loader_address) =
            unsafe { (CStr::from_ptr(info.dlpi_name), libc::getauxval(libc::AT_BASE)) };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        let is_static = loader_address == 0;
        if !is_static
            && path.is_absolute()
            && let Some(name) = path.file_name()
        {
            let is_loader = info.dlpi_addr == loader_address;
            files.push((path.into(), if is_loader { LOADER.into() } else { name.into() }));
        }
        0
    }
    let mut files = vec![(EXECUTABLE.into(), "agentd".into())];
    // SAFETY: `note` matches the callback's signature, and `files` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
    files
}

/// Each build has its own folder, because sessions of the last one may still be running.
fn copy_once(guests: &Path, files: &[(PathBuf, PathBuf)]) -> Result<PathBuf> {
    let mut identity = String::new();
    for (source, _) in files {
        let metadata = source.metadata()?;
        identity += &format!(
            "{} {} {} {}\n",
            metadata.ino(),
            metadata.len(),
            metadata.mtime(),
            metadata.mtime_nsec()
        );
    }
    let folder = guests.join(short_digest(identity.as_bytes()));
    if !folder.exists() {
        let draft = guests.join("draft");
        tree::remove(&draft)?;
        fs::create_dir_all(&draft)?;
        for (source, name) in files {
            fs::copy(source, draft.join(name))?;
            file::set_mode(&draft.join(name), 0o755)?;
            file::sync(&draft.join(name))?;
        }
        let (agent, launcher) = (draft.join("agent"), launcher(draft.join(LOADER).exists()));
        file::replace_durably(&agent, 0o755, launcher.as_bytes())?;
        fs::rename(draft, &folder)?;
    }
    Ok(folder)
}

//! What makes a daemon the only one: locks that die with the process, whatever becomes of its pid.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use agentd_audit::AuditRoot;
use agentd_config::DaemonConfig;
use agentd_host::file;
use anyhow::{Context, Result, bail, ensure};
use tokio::net::UnixListener;

pub struct Instance {
    socket: PathBuf,
    pid_file: PathBuf,
    locks: [File; 3],
}

impl Instance {
    pub fn acquire(config: &DaemonConfig) -> Result<Self> {
        let socket = config.socket_path.clone();
        let taken = |key: &str, path: &Path| {
            format!(
                "another agentd is already running with the {key} {}; stop it, or choose another \
                 {key}",
                path.display()
            )
        };
        let is_socket = file::optional(fs::symlink_metadata(&socket))?
            .map(|found| found.file_type().is_socket());
        ensure!(
            is_socket != Some(false),
            "{} exists and is not a socket; choose another socket_path",
            socket.display()
        );
        ensure!(UnixStream::connect(&socket).is_err(), taken("socket_path", &socket));

        AuditRoot::at(config.audit_root.clone()).create()?;
        let audit = lock(File::open(&config.audit_root)?)?
            .with_context(|| taken("audit_root", &config.audit_root))?;
        create_folder(&config.state_dir)?;
        let state = lock(File::open(&config.state_dir)?)?
            .with_context(|| taken("state_dir", &config.state_dir))?;
        socket.parent().map(create_folder).transpose()?;

        // Two sockets can share a folder, and then the second daemon needs another name.
        let usual = [
            socket.with_file_name("agentd.pid"),
            PathBuf::from(format!("{}.pid", socket.display())),
        ];
        let candidates = config.pid_file.as_ref().map_or(&usual[..], std::slice::from_ref);
        for pid_file in candidates {
            pid_file.parent().map(create_folder).transpose()?;
            let opened = File::options().append(true).create(true).open(pid_file);
            if let Some(mut pid) =
                lock(opened.with_context(|| format!("cannot write {}", pid_file.display()))?)?
            {
                pid.set_len(0)?;
                writeln!(pid, "{}", std::process::id())?;
                return Ok(Self { socket, pid_file: pid_file.clone(), locks: [audit, state, pid] });
            }
        }
        bail!(taken("pid_file", &candidates[0]))
    }

    pub fn listen(&self) -> Result<UnixListener> {
        file::optional(fs::remove_file(&self.socket))?;
        let listener = UnixListener::bind(&self.socket)
            .with_context(|| format!("cannot listen at {}", self.socket.display()))?;
        file::set_mode(&self.socket, 0o600)?;
        Ok(listener)
    }

    pub fn release(self) {
        let _ = (fs::remove_file(&self.socket), fs::remove_file(&self.pid_file));
        // A thread may still be writing a record. The locks must last until the process is gone.
        std::mem::forget(self.locks);
    }
}

fn create_folder(path: &Path) -> Result<()> {
    file::create_private_folder(path).with_context(|| format!("cannot create {}", path.display()))
}

fn lock(file: File) -> Result<Option<File>> {
    // A killed daemon's lock can outlast it for a moment, in a child that it was starting.
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(std::time::Duration::from_millis(10))
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Ok(None)
}

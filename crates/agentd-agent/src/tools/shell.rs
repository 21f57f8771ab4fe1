//! Running one command.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_host::child::{self, Child};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::confinement::Confinement;
use super::output::Output;

/// For the last of the output. A server that the command left behind never closes the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
const GRACE: Duration = Duration::from_secs(2);

pub struct Shell {
    program: PathBuf,
    confinement: Option<Confinement>,
}

impl Shell {
    pub fn find(read_only: bool) -> Result<Self> {
        let program =
            ["bash", "sh", "/bin/sh"].into_iter().find_map(|name| which::which(name).ok());
        Ok(Self {
            program: program.context("the image has neither bash nor sh")?,
            confinement: read_only.then(Confinement::new).transpose()?,
        })
    }

    /// The future says how the command ended. Dropping it kills the command's process group.
    pub fn start(
        &self,
        script: &str,
        folder: &Path,
        limit: Duration,
        output: Output,
    ) -> Result<impl Future<Output = String> + use<>> {
        let (reader, writer) = std::io::pipe()?;
        let mut command = child::quick_command(&self.program);
        command.args(["-c", script]).current_dir(folder);
        command.stdout(writer.try_clone()?).stderr(writer);
        let mut child = match &self.confinement {
            Some(confinement) => confinement.spawn(&mut command)?,
            None => Child::spawn(&mut command).context("cannot start the shell")?,
        };

        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let reading = tokio::task::spawn_local(async move {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = reader.read(&mut buffer).await {
                output.push(&buffer[..length]);
            }
        });

        Ok(async move {
            let status = match timeout(limit, child.wait()).await {
                Ok(Ok(status)) => match status.signal() {
                    Some(signal) => format!("killed by signal {signal}"),
                    None => format!("exit code {}", status.code().unwrap_or_default()),
                },
                Ok(Err(error)) => error.to_string(),
                Err(_) => {
                    // So that git can take its locks away. The shell is not reaped before the kill,
                    // which keeps the group's id ours.
                    child.signal(Signal::SIGTERM);
                    let _ = timeout(GRACE, reading).await;
                    return format!("timed out after {} s, and killed", limit.as_secs());
                }
            };
            let _ = timeout(DRAIN_TIMEOUT, reading).await;
            status
        })
    }
}

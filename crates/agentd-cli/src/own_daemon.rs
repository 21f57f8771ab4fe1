//! A daemon that lives only as long as the command that needs it.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use agentd_core::names::VariableName;
use agentd_host::child::{self, Child};
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use crate::client::Client;

pub struct OwnDaemon(Child);

impl OwnDaemon {
    /// Returns once it answers `client`. Its log goes beside its config.
    pub async fn start(
        client: &Client,
        config: &Path,
        hidden_variables: &[&VariableName],
    ) -> Result<Self> {
        let log = config.with_file_name("daemon.log");
        let mut command = child::command(std::env::current_exe()?);
        command.arg("daemon").arg("--config").arg(config).stderr(File::create(&log)?);
        for name in hidden_variables {
            command.env_remove(name.as_str());
        }

        let mut daemon = Child::spawn(&mut command)?;
        while !answers(client).await {
            ensure!(
                !daemon.has_exited(),
                "the daemon did not start: {}",
                fs::read_to_string(&log)?.trim()
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(Self(daemon))
    }

    pub async fn end(mut self) -> Result<()> {
        self.0.signal(Signal::SIGTERM);
        self.0.wait().await?;
        Ok(())
    }
}

pub async fn answers(client: &Client) -> bool {
    client.stream(&["sessions"], &()).await.is_ok()
}

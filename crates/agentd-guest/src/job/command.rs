//! How every process of the session is started.

use std::os::unix::process::CommandExt;
use std::process::Command;

use agentd_core::container;
use agentd_protocol::link::Job;
use nix::sys::signal::SigSet;

/// In the clone, with the job's variables and credentials, and with no signal blocked.
pub fn session_command(job: &Job, words: &[String]) -> Command {
    let credentials =
        job.credentials.iter().map(|secret| (secret.name.as_str(), secret.value.expose()));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(container::repo(&job.user.name));
    command.env_clear().envs(&job.env).envs(credentials);

    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    command
}

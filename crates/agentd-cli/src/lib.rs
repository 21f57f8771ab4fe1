//! The command line.

mod arguments;
mod audit;
mod client;
mod demo;
mod failure;
mod follow;
mod install;
mod operator;
mod own_daemon;
mod render;
mod report;
mod sessions;
mod setup;
mod shell;
mod trial;
mod work;

use std::io::{self, Write};
use std::process::ExitCode;

use agentd_config::{ConfigError, ConfigFile};
use agentd_core::text::printable;
use anyhow::Result;
use arguments::{Arguments, Command, Service};
use clap::{CommandFactory, Parser};
use client::Client;

use crate::failure::Failure;

pub fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    start(command.unwrap_or(Command::Daemon), config).unwrap_or_else(|error| fail(&error))
}

fn start(command: Command, config: Option<std::path::PathBuf>) -> Result<ExitCode> {
    let file = ConfigFile::locate(config)?;
    if matches!(command, Command::Daemon | Command::Check { .. } | Command::Doctor { .. }) {
        for (name, value) in file.load_variables()? {
            if std::env::var_os(name.as_str()).is_none() {
                // SAFETY: no other thread has been started yet.
                unsafe { std::env::set_var(name.as_str(), value.expose()) };
            }
        }
    }
    let mut runtime = match command {
        Command::Daemon => {
            agentd_host::memory::use_one_heap();
            tokio::runtime::Builder::new_multi_thread()
        }
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build().expect("the process can make a few descriptors");
    let result = runtime.block_on(execute(command, &file));
    // Whatever the daemon's threads still do, the next daemon repeats.
    runtime.shutdown_background();
    result
}

async fn execute(command: Command, file: &ConfigFile) -> Result<ExitCode> {
    let client = || Client::new(file.load_daemon_table()?.socket_path);
    match command {
        Command::Daemon => {
            let config = file.load()?;
            agentd_daemon::logging::start();
            agentd_daemon::run(config, file.clone()).await?;
        }
        Command::Run(run) => return sessions::run(&client()?, run).await,
        Command::Resume(resume) => return sessions::resume(&client()?, resume).await,
        Command::Wait { id, format } => return sessions::wait(&client()?, &id, format).await,
        Command::Stop { id, format } => sessions::stop(&client()?, &id, format).await?,
        Command::Ps(ps) => sessions::ps(&client()?, ps).await?,
        Command::Show { id, format } => sessions::show(&client()?, &id, format).await?,
        Command::Logs { id, follow } => sessions::logs(&client()?, &id, follow).await?,
        Command::Diff { id } => work::diff(&client()?, &file.load_daemon_table()?, &id).await?,
        Command::Apply { id } => work::apply(&client()?, &file.load_daemon_table()?, &id).await?,
        Command::Approvals { format } => operator::approvals(&client()?, format).await?,
        Command::Approve { number } => operator::answer(&client()?, number, true).await?,
        Command::Deny { number } => operator::answer(&client()?, number, false).await?,
        Command::Say { id, text } => operator::say(&client()?, &id, text.join(" ")).await?,
        Command::Shell { id, command } => return shell::open(&client()?, &id, command).await,
        Command::Publish { id } => operator::publish(&client()?, &id).await?,
        Command::Report { since, format } => {
            report::print_report(&client()?, since, format).await?
        }
        Command::Reload => operator::reload(&client()?).await?,
        Command::Pause { profile } => operator::pause(&client()?, "pause", profile).await?,
        Command::Unpause { profile } => operator::pause(&client()?, "unpause", profile).await?,
        Command::Web { token, new_token, format } => {
            operator::web(&client()?, token, new_token, format).await?
        }
        Command::Init { agent } => install::init(file, agent)?,
        Command::Service(Service::Install) => install::service(file)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "agentd", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::ManPages { folder } => clap_mangen::generate_to(Arguments::command(), folder)?,
        Command::Audit(command) => {
            return audit::execute(&file.load_daemon_table()?, command).await;
        }
        Command::Check { format } => setup::check(file, format)?,
        Command::Schedule(schedule) => setup::schedule(&file.load()?, schedule)?,
        Command::Doctor { format } => return setup::doctor(file, format).await,
        Command::Demo => return demo::run().await,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn fail(error: &anyhow::Error) -> ExitCode {
    // As in `agentd logs ID | head`.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    tell(&format!("{error:#}"));
    let (code, details) = match (error.downcast_ref::<Failure>(), error.downcast_ref()) {
        (Some(failure), _) => (failure.code, &failure.details[..]),
        (None, Some(ConfigError { details, .. })) => (2, &details[..]),
        (None, None) => (1, &[][..]),
    };
    for line in details {
        let _ = writeln!(io::stderr(), "  {}", printable(line));
    }
    code.into()
}

/// One line for the person, on stderr.
fn tell(text: &str) {
    let _ = io::stderr().write_all(format!("agentd: {}\n", printable(text)).as_bytes());
}

/// The command's result, on stdout. A reader that has left does not change the exit code.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

fn now() -> agentd_core::units::Timestamp {
    chrono::Utc::now().into()
}

//! Sets the process up for a command, and hands the command to the code that carries it out.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use agentd_config::ConfigFile;
use anyhow::Result;
use clap::{CommandFactory, Parser};
use tokio::runtime::{Builder, Runtime};

use crate::arguments::{Arguments, Command, Service};
use crate::client::Client;
use crate::failure::fail;
use crate::{
    audit, backlog, checks, demo, init, mcp, operator, ps, report, retry, search, service,
    sessions, shell, tasks, work,
};

pub fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    start(command.unwrap_or(Command::Daemon), config).unwrap_or_else(|error| fail(&error))
}

fn start(command: Command, config: Option<PathBuf>) -> Result<ExitCode> {
    let file = ConfigFile::locate(config)?;
    if matches!(command, Command::Daemon | Command::Check { .. } | Command::Doctor { .. }) {
        for (name, value) in file.load_variables()? {
            if std::env::var_os(name.as_str()).is_none() {
                // SAFETY: no other thread has been started yet.
                unsafe { std::env::set_var(name.as_str(), value.expose()) };
            }
        }
    }

    let runtime = runtime_for(&command);
    let result = runtime.block_on(execute(command, &file));
    // Whatever the daemon's threads still do, the next daemon repeats.
    runtime.shutdown_background();
    result
}

fn runtime_for(command: &Command) -> Runtime {
    let mut builder = match command {
        Command::Daemon => {
            agentd_host::memory::use_one_heap();
            Builder::new_multi_thread()
        }
        _ => Builder::new_current_thread(),
    };
    builder.enable_all().build().expect("the process can make a few descriptors")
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
        Command::Wait { target, format } => {
            return sessions::wait(&client()?, &target, format).await;
        }
        Command::Stop { target, format } => sessions::stop(&client()?, &target, format).await?,
        Command::Add { file, format } => backlog::add(&client()?, &file, format).await?,
        Command::Tasks(options) => tasks::list(&client()?, options).await?,
        Command::Search(options) => search::list(&client()?, options).await?,
        Command::Retry(options) => return retry::retry(&client()?, options).await,
        Command::Ps(options) => ps::list(&client()?, options).await?,
        Command::Show { id, format } => sessions::show(&client()?, &id, format).await?,
        Command::Logs { id, follow } => sessions::logs(&client()?, &id, follow).await?,
        Command::Diff { target, stat } => {
            work::diff(&client()?, &file.load_daemon_table()?, &target, stat).await?
        }
        Command::Apply { target, branch } => {
            work::apply(&client()?, &file.load_daemon_table()?, &target, branch).await?
        }
        Command::Approvals { format } => operator::approvals(&client()?, format).await?,
        Command::Approve { number } => operator::approve(&client()?, number).await?,
        Command::Deny { number } => operator::deny(&client()?, number).await?,
        Command::Say { target, text } => operator::say(&client()?, &target, text.join(" ")).await?,
        Command::Shell { id, command } => return shell::open(&client()?, &id, command).await,
        Command::Publish(target) => work::publish(&client()?, &target).await?,
        Command::Report { since, format } => {
            report::print_report(&client()?, since, format).await?
        }
        Command::Reload => operator::reload(&client()?).await?,
        Command::Pause { profile } => operator::pause(&client()?, profile).await?,
        Command::Unpause { profile } => operator::unpause(&client()?, profile).await?,
        Command::Web { token, new_token, format } => {
            operator::web(&client()?, token, new_token, format).await?
        }
        Command::Init { agent } => init::write_config(file, agent)?,
        Command::Service(Service::Install) => service::install(file)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "agentd", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::ManPages { folder } => clap_mangen::generate_to(Arguments::command(), folder)?,
        Command::Audit(command) => {
            return audit::execute(&file.load_daemon_table()?, command).await;
        }
        Command::Check { format } => checks::check(file, format)?,
        Command::Schedule(schedule) => checks::schedule(&file.load()?, schedule)?,
        Command::Doctor { format } => return checks::doctor(file, format).await,
        Command::Mcp => mcp::serve_host(file.load_daemon_table()?).await?,
        Command::Demo => return demo::run().await,
    }
    Ok(ExitCode::SUCCESS)
}

//! The commands and their options. `docs/cli.md` describes them.

use std::path::PathBuf;
use std::time::Duration;

use agentd_core::names::{GitRef, ProfileName};
use agentd_core::outcome::Outcome;
use agentd_core::units::{Timestamp, parse_duration, parse_timeout};
use agentd_protocol::api::SearchQuery;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::clock::{parse_time, parse_time_or_age};

/// Leave AI agents working unattended, each in a throwaway rootless Podman container.
///
/// ID is a session id, any unique prefix of one, or "last". A task is named by any of its sessions.
#[derive(Parser)]
#[command(name = "agentd", version)]
pub struct Arguments {
    /// The config file [default: $AGENTD_CONFIG, ~/.config/agentd/agentd.toml,
    /// /etc/agentd/agentd.toml]
    #[arg(long, global = true, value_name = "PATH")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground (the default)
    Daemon,
    /// Start a task and follow it
    Run(Run),
    /// Queue a backlog of tasks from a TOML file
    Add {
        /// The backlog, or - for stdin
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Show the tree of open tasks, and what each waits for
    Tasks(Tasks),
    /// Find tasks by their titles, requests, answers, reasons, questions and changed paths
    Search(Search),
    /// Run failed tasks again, from their work so far
    Retry(Retry),
    /// List queued and running sessions
    Ps(Ps),
    /// Describe a session
    Show {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Print a session's output
    Logs {
        id: String,
        /// Go on until the session ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for a task, and exit as `run` would
    Wait {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: Format,
    },
    /// Stop a task and its children, and wait until its record is sealed
    Stop {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: Format,
    },
    /// Print what a task has changed, even while it runs
    Diff {
        #[command(flatten)]
        target: Target,
        /// Only list the files, with the lines added and removed
        #[arg(long)]
        stat: bool,
    },
    /// Create a branch with a task's work, in the clone that you are in
    Apply {
        #[command(flatten)]
        target: Target,
        /// [default: agentd/SESSION_ID]
        #[arg(long, value_name = "NAME")]
        branch: Option<GitRef>,
    },
    /// Start a new session from an ended one's work and runa/ state
    Resume(Resume),
    /// List the connections and pushes that wait for approval
    Approvals {
        #[command(flatten)]
        format: Format,
    },
    /// Allow a connection or a push that waits
    Approve { number: u64 },
    /// Refuse a connection or a push that waits
    Deny { number: u64 },
    /// Answer a task's question, leave it a message, or wake it
    Say {
        #[command(flatten)]
        target: Target,
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Open a terminal in a running session, as its user
    Shell {
        id: String,
        /// A program to run in place of the shell
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Try a failed push of a task's work again
    Publish(Target),
    /// Sum up what ran, changed, cost and failed, and what waits for you
    Report {
        /// A time, a date, or a duration
        #[arg(long, value_name = "T", value_parser = parse_time_or_age, default_value = "24h")]
        since: Timestamp,
        #[command(flatten)]
        format: Format,
    },
    /// Make the daemon read its config again
    Reload,
    /// Hold every schedule and webhook, or one profile's
    Pause { profile: Option<String> },
    /// Let them start runs again
    Unpause { profile: Option<String> },
    /// Print the link that logs in to the dashboard
    Web {
        /// Print only the token, for `Authorization: Bearer`
        #[arg(long)]
        token: bool,
        /// Replace the token first, which logs everyone out
        #[arg(long)]
        new_token: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Write a first config
    Init {
        /// [default: asks on a terminal, else built-in]
        agent: Option<Agent>,
    },
    /// Run the daemon under systemd
    #[command(subcommand)]
    Service(Service),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Check and prune records
    #[command(subcommand)]
    Audit(Audit),
    /// Report every problem in the config
    Check {
        #[command(flatten)]
        format: Format,
    },
    /// Show when schedules fire next
    Schedule(Schedule),
    /// Check that this machine can run sessions
    Doctor {
        #[command(flatten)]
        format: Format,
    },
    /// Offer run, tasks, wait, diff and say as an MCP server on stdio
    Mcp,
    /// Run an example session; needs no registry, account or key
    Demo,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Format {
    /// Print JSON on stdout
    #[arg(long)]
    pub json: bool,
}

/// What a command acts on.
#[derive(Args)]
pub struct Target {
    pub id: String,
    /// Take exactly this session, and not the wakes and retries after it
    #[arg(long = "session")]
    pub is_exact: bool,
}

impl Target {
    /// The session `id`, followed through its wakes and retries.
    pub fn task(id: &str) -> Self {
        Self { id: id.to_owned(), is_exact: false }
    }

    /// Where the API has what can be done to it.
    pub fn collection(&self) -> &'static str {
        if self.is_exact { "sessions" } else { "tasks" }
    }
}

#[derive(Args, Default)]
pub struct Run {
    pub profile: String,
    /// The repository to clone [default: the profile's]
    pub repo: Option<String>,
    /// What to work on; the session gets it as $AGENTD_WORK_UNIT
    #[arg(long, value_name = "ID")]
    pub work_unit: Option<String>,
    /// A file for /agentd/input; repeat it for more
    #[arg(long, value_name = "FILE")]
    pub input: Vec<PathBuf>,
    /// The branch, tag or commit to check out
    #[arg(long = "ref", value_name = "REF")]
    pub git_ref: Option<GitRef>,
    /// What lists call the task [default: the start of the request]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub title: Option<String>,
    /// Start once this task is done, and from its work; repeat it for more
    #[arg(long, value_name = "ID")]
    pub after: Vec<String>,
    /// Return when the first session ends, even if the task goes on
    #[arg(long = "session", conflicts_with = "detach")]
    pub is_exact: bool,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args, Default)]
pub struct Start {
    /// The task; the session gets it as $AGENTD_REQUEST
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub request: Option<String>,
    /// Read the request from a file, or with - from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "request")]
    pub request_file: Option<PathBuf>,
    /// In place of the profile's timeout, such as 90s or 2h
    #[arg(long, value_name = "T", value_parser = checked_timeout)]
    pub timeout: Option<String>,
    /// Print only the session's id, and leave it running
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Ps {
    /// Sealed sessions too
    #[arg(short, long)]
    pub all: bool,
    /// Only this profile's
    #[arg(long, value_name = "P")]
    pub profile: Option<ProfileName>,
    /// Only those with this outcome
    #[arg(long, value_name = "O", value_parser = Outcome::parse)]
    pub outcome: Option<Outcome>,
    /// Only those whose outcome is a failure
    #[arg(long)]
    pub failed: bool,
    /// Only those with this work unit
    #[arg(long, value_name = "ID")]
    pub work_unit: Option<String>,
    /// Only those that were still going at T: a time, a date, or a duration such as 1d
    #[arg(long, value_name = "T", value_parser = parse_time_or_age)]
    pub since: Option<Timestamp>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// List the fires that were skipped, instead of sessions
    #[arg(long, conflicts_with_all = ["outcome", "failed", "work_unit"])]
    pub skipped: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Tasks {
    /// Tasks that have ended too
    #[arg(short, long)]
    pub all: bool,
    /// Only this profile's
    #[arg(long, value_name = "P")]
    pub profile: Option<ProfileName>,
    /// Only those that have failed
    #[arg(long)]
    pub failed: bool,
    /// Only those that were still open at T: a time, a date, or a duration such as 1d
    #[arg(long, value_name = "T", value_parser = parse_time_or_age)]
    pub since: Option<Timestamp>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Search {
    /// Words that must all occur, whole or in part, in any letter case
    #[arg(allow_hyphen_values = true)]
    pub text: String,
    /// More such words
    #[arg(value_name = "TEXT", hide = true)]
    pub more: Vec<String>,
    /// Only the newest N tasks
    #[arg(long, value_name = "N", default_value_t = SearchQuery::DEFAULT_LIMIT)]
    pub limit: u32,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Retry {
    #[arg(value_name = "ID", required_unless_present = "failed", conflicts_with = "failed")]
    pub ids: Vec<String>,
    /// Every task that `agentd report` lists as failed
    #[arg(long)]
    pub failed: bool,
    /// With --failed: a time, a date, or a duration
    #[arg(long, value_name = "T", value_parser = parse_time_or_age, default_value = "24h")]
    #[arg(conflicts_with = "ids")]
    pub since: Timestamp,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Schedule {
    pub profile: Option<String>,
    /// Count from this time instead of now
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub after: Option<Timestamp>,
    /// How many fires to show for each profile
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub count: u32,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Agent {
    /// agentd's own, for any model endpoint
    #[value(alias = "builtin")]
    BuiltIn,
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    Opencode,
}

#[derive(Subcommand)]
pub enum Service {
    /// Write, enable and start a systemd user unit
    Install,
}

#[derive(Subcommand)]
pub enum Audit {
    /// Check every record, or one, against its seal; needs no daemon
    Verify {
        id: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the public key that signs the seals
    Key,
    /// Delete old records, and leave signed markers in their place
    Prune {
        /// How long ago they must have ended, such as 90d
        #[arg(long, value_name = "T", value_parser = parse_duration)]
        older_than: Duration,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        format: Format,
    },
}

/// The daemon gets a timeout as it was written.
fn checked_timeout(text: &str) -> Result<String, String> {
    match parse_timeout(text) {
        Ok(_) => Ok(text.to_owned()),
        Err(problem) => Err(problem.to_string()),
    }
}

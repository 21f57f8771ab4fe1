//! The commands and their options. `docs/cli.md` describes them.

use std::path::PathBuf;
use std::time::Duration;

use agentd_core::names::{GitRef, ProfileName};
use agentd_core::outcome::Outcome;
use agentd_core::units::{Timestamp, parse_duration, parse_timeout};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::clock::{parse_time, parse_time_or_age};

/// Leave AI agents working unattended, each in a throwaway rootless Podman container.
///
/// ID is a session id, any unique prefix of one, or "last".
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
    /// Start a session and follow it
    Run(Run),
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
    /// Wait for a session, and exit as `run` would
    Wait {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Stop a session, and wait until its record is sealed
    Stop {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Print what a session changed
    Diff { id: String },
    /// Create the branch agentd/SESSION_ID, with a session's work, in the clone that you are in
    Apply { id: String },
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
    /// Answer a session's question, or leave it a message
    Say {
        id: String,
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
    /// Try a failed push of a session's work again
    Publish { id: String },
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
    /// Run an example session; needs no registry, account or key
    Demo,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Format {
    /// Print JSON on stdout
    #[arg(long)]
    pub json: bool,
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
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args)]
pub struct Resume {
    pub id: String,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args, Default)]
pub struct Start {
    /// The task; the session gets it as $AGENTD_REQUEST
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub request: Option<String>,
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
    /// Only those that were still going at T: a time, a date, or a duration such as 1d
    #[arg(long, value_name = "T", value_parser = parse_time_or_age)]
    pub since: Option<Timestamp>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// List the fires that were skipped, instead of sessions
    #[arg(long, conflicts_with = "outcome")]
    pub skipped: bool,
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

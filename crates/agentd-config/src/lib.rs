//! The config file. Reading it reports every problem at once, each with its line.
//!
//! `file.rs` finds the file, and `config.rs` reads it. Each of its tables has a module, which
//! asks `reader/` for its keys.

mod backlog;
mod config;
mod cross_checks;
mod daemon;
mod file;
mod host;
mod inbox;
mod mail_server;
mod notify;
mod prices;
mod profile;
mod protected;
mod reader;
mod source;
#[cfg(test)]
mod tests;
mod variables;

pub use backlog::parse_backlog;
pub use config::Config;
pub use daemon::{DaemonConfig, PodmanSockets};
pub use file::{ConfigError, ConfigFile, MAX_BYTES, config_home, host_at, state_home};
pub use host::Host;
pub use inbox::Inbox;
pub use mail_server::{Encryption, MailServer};
pub use notify::{Channel, Email, Format, Receiver};
pub use profile::{Credential, Profile, RepoToken};
pub use protected::Protected;
pub use reader::Problem;
pub use source::Source;
pub use variables::{VARIABLES_FILE, parse_variables};

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

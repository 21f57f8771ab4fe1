//! Real daemons, images and git servers for the tests and the benchmark. A missing part is a panic.

mod agents;
mod browser;
mod command;
mod dovecot;
pub mod forges;
mod http;
mod images;
mod machine;
mod models;
mod process;
mod rig;
mod server;
mod session;
mod smtp;
mod wait;

pub use agents::{MODEL_KEY, agentd_script, installed, rig_for_example};
pub use browser::{Browser, ENTER, TAB};
pub use command::{Output, podman, sh};
pub use dovecot::Dovecot;
pub use http::{Reply, http};
pub use images::Image;
pub use machine::{executable, free_port, megabytes, project};
pub use models::{CALL_USAGE, SteeredModel, Turn, model, scripted_model};
pub use nix::sys::signal::Signal;
pub use process::Process;
pub use rig::Rig;
pub use server::{Authority, Server, connect_proxy, git_backend, require_basic};
pub use session::Session;
pub use smtp::{SentMail, Smtp};
pub use wait::{eventually, until, within};

//! The product as its users meet it: the real executable, rootless Podman, git and SQLite.

mod clones;
mod config;
mod credentials;
mod daemon;
mod queue;
mod records;
mod remotes;
mod schedules;
mod session;
mod survival;
mod untrusted;
mod work;

//! The product as its users meet it: the real executable, rootless Podman, git and SQLite.

mod agent;
mod broker;
mod budgets;
mod clones;
mod config;
mod confinement;
mod credentials;
mod daemon;
mod formats;
mod mail;
mod network;
mod operation;
mod publishing;
mod queue;
mod records;
mod recovery;
mod remotes;
mod schedules;
mod session;
mod survival;
mod talking;
mod tasks;
mod unreadable;
mod untrusted;
mod web;
mod work;

//! The command line. `arguments` declares the commands, and `dispatch` says which file has each.

mod arguments;
mod audit;
mod backlog;
mod checks;
mod client;
mod clock;
mod console;
mod demo;
mod description;
mod dispatch;
mod failure;
mod files;
mod follow;
mod history;
pub mod in_session;
mod init;
mod mcp;
mod operator;
mod outcome;
mod own_daemon;
mod ps;
mod render;
mod report;
mod retry;
mod search;
mod service;
mod sessions;
mod shell;
mod stat;
mod tasks;
mod trial;
mod work;

pub use dispatch::main;
pub use failure::fail;

//! The command line. `arguments` declares the commands, and `dispatch` says which file has each.

mod arguments;
mod audit;
mod checks;
mod client;
mod clock;
mod console;
mod demo;
mod description;
mod dispatch;
mod failure;
mod follow;
pub mod in_session;
mod init;
mod mcp;
mod operator;
mod own_daemon;
mod ps;
mod render;
mod report;
mod service;
mod sessions;
mod shell;
mod trial;
mod work;

pub use dispatch::main;
pub use failure::fail;

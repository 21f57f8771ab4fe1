//! `agentd` as a session runs it: it talks to the operator, parks the task, and leads children.

mod arguments;
mod commands;

pub use commands::main;

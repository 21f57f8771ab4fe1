//! What the model can do. `definitions.rs` describes the tools to it, and `toolbox.rs` runs them.

mod catalogue;
mod children;
mod confinement;
mod definitions;
mod files;
mod jobs;
mod mcp;
pub mod operator;
mod output;
mod parking;
mod shell;
mod toolbox;

pub use definitions::{
    ASK_OPERATOR, CHILD_TOOLS, DELEGATE, END_SESSION, SLEEP, Verdict, WAIT_TASKS, leaves_traces,
};
pub use jobs::Jobs;
pub use mcp::McpServers;
pub use parking::{Parked, SLEPT};
pub use toolbox::{Statement, Subagent, Subagents, Toolbox};

//! What the model can do. `definitions.rs` describes the tools to it, and `toolbox.rs` runs them.

mod catalogue;
mod confinement;
mod definitions;
mod files;
mod jobs;
mod mcp;
pub mod operator;
mod output;
mod shell;
mod toolbox;

pub use definitions::{END_SESSION, Verdict};
pub use jobs::Jobs;
pub use mcp::McpServers;
pub use toolbox::{Statement, Subagent, Subagents, Toolbox};

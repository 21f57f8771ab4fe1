//! `agentd mcp`: one server, with one set of tools in a session and another on the host.

mod host_tools;
mod page;
mod server;
mod session_tools;
mod watch;
mod wording;

pub use host_tools::serve_host;
pub use session_tools::serve_session;

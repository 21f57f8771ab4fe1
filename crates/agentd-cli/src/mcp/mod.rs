//! `agentd mcp`: one server, with one set of tools in a session and another on the host.

mod server;
mod session_tools;

pub use session_tools::serve_session;

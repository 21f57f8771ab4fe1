//! The real agents, each with its shipped example, against a scripted model and no other host.

mod conversations;
mod example;
mod gateway;
mod mcp;
mod pull_requests;

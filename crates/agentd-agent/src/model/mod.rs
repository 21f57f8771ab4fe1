//! One call of a model, streamed and retried. `chat`, `messages` and `responses` are the formats of
//! the three APIs.

mod chat;
mod chat_reply;
mod client;
mod dialect;
mod draft;
mod failure;
mod http;
mod json;
mod markup;
mod messages;
mod prompt;
mod quirks;
mod reading;
mod responses;
mod window;

pub use client::Model;
pub use dialect::Habits;
pub use draft::{Completion, Stop};
pub use failure::Failure;
pub use http::http_client;
pub use markup::{holds_call, without_thinking};
pub use prompt::{Prompt, ToolSpec};
pub use window::Windows;

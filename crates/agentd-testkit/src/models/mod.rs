//! Scripted models, over each of the three APIs.

mod answer;
mod chat;
mod messages;
mod responses;
mod scripted;
mod server;
mod steered;
mod turn;

pub use scripted::scripted_model;
pub use server::model;
pub use steered::SteeredModel;
pub use turn::{CALL_USAGE, Turn};

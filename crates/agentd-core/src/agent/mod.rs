//! What the daemon and the built-in agent share: its settings, its transcript and its conclusion.

mod conclusion;
mod settings;
mod transcript;

pub use conclusion::{CONCLUSION_FILE, Conclusion};
pub use settings::{Api, KEY_VARIABLE, SETTINGS_VARIABLE, Settings};
pub use transcript::{
    Call, Image, Line, Message, Reply, Speaker, TRANSCRIPT_FILE, TRANSCRIPT_VERSION, ToolResult,
};

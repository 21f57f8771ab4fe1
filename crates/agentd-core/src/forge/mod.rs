//! Issues and pull requests: what a forge says of them, and what follows from that.
//!
//! ```text
//! Thread    what agentd remembers  ─┐
//! Facts     what the forge says    ─┼─ decide ─▶ the next Thread, with the Actions that are due
//! Standing  how the task stands    ─┘
//! ```

mod account;
mod action;
mod briefing;
mod facts;
mod location;
mod marker;
mod model;
mod opening;
mod probe;
pub(crate) mod pull_request;
mod rules;
mod settings;
mod standing;
mod thread;
mod untrusted;
mod wording;

pub use account::Account;
pub use action::{Action, Start};
pub use briefing::within;
pub use facts::{Facts, HeadFacts, IssueFacts, PullFacts};
pub use location::{Kind, Location};
pub use marker::Marker;
pub use model::{
    Change, Changes, Check, CheckState, Comment, Edit, Issue, Labelling, Place, Pull, Subject,
    Verdict,
};
pub use opening::Opening;
pub use probe::{Probe, Rotation};
pub use pull_request::{PullRequest, PullState};
pub use rules::{Context, decide};
pub use settings::{Senders, Settings};
pub use standing::{Progress, Report, Standing};
pub use thread::{Key, Thread, ThreadPull};
pub use untrusted::{inert_markdown, inert_message};
pub use wording::{pull_description, pull_title};

//! Issues and pull requests: what a forge says of them, and what follows from that.

mod location;
mod model;
pub(crate) mod pull_request;
mod settings;
mod untrusted;

pub use location::{Kind, Location};
pub use model::{
    Change, Changes, Check, CheckState, Comment, Edit, Issue, Labelling, Place, Pull, Subject,
    Verdict,
};
pub use pull_request::{PullRequest, PullState};
pub use settings::{Senders, Settings};
pub use untrusted::{inert_markdown, inert_message};

//! The JSON of the API.

mod approval;
mod contents;
mod operator;
mod overview;
mod refusal;
mod run;
mod search;
mod session;
mod summary;
mod task;

pub use approval::{Approval, ApprovalSubject};
pub use contents::{Conversation, ConversationQuery, FeedQuery, News, Verification};
pub use operator::{
    PauseRequest, Paused, PruneRequest, Pruned, Reloaded, Said, ShellAccess, WebAccess,
};
pub use overview::{Overview, ProfileView, SkippedFire, Spending, SpendingQuery};
pub use refusal::{ErrorBody, Ignored};
pub use run::{
    Input, MAX_INPUT_BYTES, MAX_REQUEST_BYTES, ResumeRequest, RunRequest, check_input_size,
};
pub use search::{FoundTask, SearchQuery};
pub use session::{Filter, Session};
pub use task::{AddedTask, Backlog, BacklogTask, RetryRequest, Task, TaskFilter, WaitsFor};

//! What is known only in memory of the sessions that are not sealed, and how clients see that.

mod callers;
mod family;
mod output_masks;
mod presenter;
mod registry;
mod slot;
mod status;
mod talk;
mod task_events;

pub use callers::Callers;
pub use family::{Family, InheritedSecrets, Spawn, WorkOfChild};
pub use presenter::{Presenter, describe_review};
pub use registry::LiveSessions;
pub use slot::SlotState;
pub use status::{Live, Status, Trouble};
pub use talk::Talk;
pub use task_events::TaskEvents;

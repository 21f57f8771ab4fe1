//! What is known only in memory of the sessions that are not sealed, and how clients see that.

mod presenter;
mod registry;
mod slot;
mod status;
mod talk;

pub use presenter::Presenter;
pub use registry::LiveSessions;
pub use slot::{Slot, SlotState};
pub use status::{Live, Status, Trouble};
pub use talk::Talk;

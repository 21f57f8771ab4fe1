//! Whether a session may reach a target, and at which addresses.

mod approvals;
mod approver;
mod decision;
mod lookup;
mod refusal;

pub use approvals::Approvals;
pub use approver::Approver;
pub use decision::Policy;
pub use refusal::ConnectError;

//! Checks each model call against the budget before it is made, and charges it afterwards.

mod admission;
mod billing;
mod call;
mod witness;

pub use admission::Admission;
pub use billing::{Billing, SharedBudget};
pub use call::MeteredCall;
pub use witness::{SuccessListener, Witness, now};

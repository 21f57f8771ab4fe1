//! What model calls cost, and whether another may be made.

mod bill;
mod budget;
mod counts;
mod endpoint;
mod prices;
mod reply;
mod request;
mod usage;

pub use bill::Bill;
pub use budget::Budget;
pub use endpoint::Endpoint;
pub use prices::{Price, Prices};
pub use reply::{Meter, Reading};
pub use request::Call;
pub use usage::{Tokens, Usage};

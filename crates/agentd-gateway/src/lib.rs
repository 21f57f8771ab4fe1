//! The gateway: every connection of a session that has no network of its own.
//!
//! ```text
//! proxy port ─┐                     ┌─ refused ──▶ 403
//!             ├─▶ target ─▶ policy ─┼─ allowed ──▶ tunnel, untouched
//! relay ports ┘                     └─ brokered ─▶ end TLS, swap the placeholder, meter, mask
//! ```
//!
//! [`Gateway`] holds what all sessions share, and [`SessionGateway`] puts one session's parts
//! together. Each part uses only those below it:
//!
//! | Part | Job |
//! |---|---|
//! | `inbound` | Answers look-ups, accepts connections, and ends TLS |
//! | `forward` | Passes on one HTTP request with its credentials, and masks the reply |
//! | `budget` | Admits, meters and charges model calls, and notes those that are refused |
//! | `outbound` | Connects to servers, and pools the connections |
//! | `policy` | Decides which addresses a target may have, and asks the operator |
//! | `journal` | Writes the events, and keeps their totals |
//! | `keys` | Holds the credentials' values |

mod body;
mod budget;
mod failure;
mod forward;
mod gateway;
mod inbound;
mod journal;
mod keys;
mod outbound;
mod policy;
mod session;
mod spending;
mod stream;
mod task_group;

pub use budget::{SharedBudget, SuccessListener};
pub use gateway::Gateway;
pub use keys::{Keys, Sources};
pub use outbound::tls_client_config;
pub use policy::Approvals;
pub use session::{SessionGateway, SessionSettings};

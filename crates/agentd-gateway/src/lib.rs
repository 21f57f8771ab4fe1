//! The gateway: every connection of a session that has no network of its own.
//!
//! ```text
//! proxy port ─┐                     ┌─ refused ──▶ 403
//!             ├─▶ target ─▶ policy ─┼─ allowed ──▶ tunnel, untouched
//! relay ports ┘                     └─ brokered ─▶ end TLS, swap the placeholder, meter, mask
//! ```
//!
//! The listeners are in the container's network namespace. Init opens them and hands them over.

mod approvals;
mod authority;
mod broker;
mod budget;
mod dial;
mod dns;
mod entrance;
mod exchange;
mod guarded;
mod keys;
mod reply;
mod sending;
mod session;
mod upstream;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use agentd_core::names::ProfileName;
use anyhow::Result;
use chrono::NaiveDate;
use hyper_util::client::proxy::matcher::Matcher;

pub use approvals::Approvals;
pub use keys::{Keys, Sources};
pub use session::{SessionGateway, SessionSettings};

/// What all sessions share.
pub struct Gateway {
    pub approvals: Approvals,
    authority: authority::Authority,
    /// The daemon's own `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    proxies: Matcher,
    /// Reading the machine's certificates takes a while, and many daemons never need them.
    tls: OnceLock<upstream::Connectors>,
    spending: Mutex<HashMap<(ProfileName, NaiveDate), f64>>,
}

impl Gateway {
    pub fn open(state_dir: &Path) -> Result<Self> {
        Ok(Self {
            approvals: Approvals::open(state_dir),
            authority: authority::Authority::open(state_dir)?,
            proxies: Matcher::from_env(),
            tls: OnceLock::new(),
            spending: Mutex::default(),
        })
    }

    /// The certificate that sessions must trust, as PEM.
    pub fn certificate(&self) -> &str {
        &self.authority.certificate
    }

    /// Counts towards the profile's `daily_usd`.
    pub fn note_spending(&self, profile: &ProfileName, day: NaiveDate, usd: f64) {
        let mut spending = self.spending.lock().unwrap();
        spending.retain(|(_, earlier), _| (day - *earlier).num_days() < 2);
        *spending.entry((profile.clone(), day)).or_default() += usd;
    }
}

//! What all sessions share.

use std::path::Path;
use std::sync::Arc;

use agentd_core::names::ProfileName;
use anyhow::Result;
use chrono::NaiveDate;

use crate::inbound::Authority;
use crate::outbound::{Proxies, TlsClient};
use crate::policy::Approvals;
use crate::spending::DailySpending;

pub struct Gateway {
    pub approvals: Arc<Approvals>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) proxies: Arc<Proxies>,
    pub(crate) tls: Arc<TlsClient>,
    pub(crate) spending: Arc<DailySpending>,
}

impl Gateway {
    pub fn open(state_dir: &Path) -> Result<Self> {
        Ok(Self {
            approvals: Arc::new(Approvals::open(state_dir)),
            authority: Arc::new(Authority::open(state_dir)?),
            proxies: Arc::new(Proxies::from_env()),
            tls: Arc::default(),
            spending: Arc::default(),
        })
    }

    /// The certificate that sessions must trust, as PEM.
    pub fn certificate(&self) -> &str {
        &self.authority.certificate
    }

    /// Counts towards the profile's `daily_usd`.
    pub fn note_spending(&self, profile: &ProfileName, day: NaiveDate, usd: f64) {
        self.spending.add(profile, day, usd);
    }
}

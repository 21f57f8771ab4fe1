//! Decides on a target, by the session's settings and the operator's answers.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::names::ProfileName;
use agentd_core::network::{Access, Standing, Target};

use super::approver::Approver;
use super::lookup::{Lookups, own_addresses};
use super::refusal::{ConnectError, Refusal};
use crate::journal::Journal;

pub struct Policy {
    access: Arc<Access>,
    profile: ProfileName,
    journal: Arc<Journal>,
    approver: Approver,
    lookups: Lookups,
}

impl Policy {
    pub fn new(
        access: Arc<Access>,
        profile: ProfileName,
        journal: Arc<Journal>,
        approver: Approver,
    ) -> Self {
        Self { access, profile, journal, approver, lookups: Lookups::new() }
    }

    /// The addresses that may be used. With none, the daemon's proxy finds one.
    pub async fn decide(
        &self,
        target: &Target,
        has_proxy: bool,
    ) -> Result<Vec<IpAddr>, ConnectError> {
        if target.host.is_masked() {
            return Err(Refusal::NameHoldsCredential.into());
        }

        match self.journal.was_approved(target) {
            Some(true) => {}
            Some(false) => return Err(Refusal::Denied.into()),
            None => {
                let by_settings = self.check(target, self.access.standing(target), has_proxy).await;
                match (by_settings, self.access.ask_seconds) {
                    (Err(ConnectError::Refused(_)), Some(seconds)) => {
                        self.approver.ask(target, Duration::from_secs_f64(seconds)).await?;
                    }
                    (decided, _) => return decided,
                }
            }
        }

        self.check(target, Standing::once_approved(target), has_proxy).await
    }

    /// What a refused session is told.
    pub fn explain(&self, target: &Target, refusal: &Refusal) -> String {
        self.access.refusal(target, &self.profile, &refusal.to_string())
    }

    async fn check(
        &self,
        target: &Target,
        standing: Standing,
        has_proxy: bool,
    ) -> Result<Vec<IpAddr>, ConnectError> {
        match standing {
            Standing::Unlisted => return Err(Refusal::Unlisted.into()),
            Standing::Named if has_proxy => return Ok(Vec::new()),
            Standing::Named => return Ok(self.lookups.resolve(target).await?),
            Standing::Covered | Standing::Open => {}
        }

        // Behind a proxy, often only the proxy can look up public names.
        let proxy_may_resolve =
            has_proxy && (standing == Standing::Covered || !target.host.looks_internal());
        let mut addresses = match self.lookups.resolve(target).await {
            Ok(addresses) => addresses,
            Err(_) if proxy_may_resolve => return Ok(Vec::new()),
            Err(error) => return Err(error.into()),
        };

        let own = own_addresses()?;
        addresses.retain(|address| self.access.permits(standing, *address, target.port, &own));
        if addresses.is_empty() {
            return Err(Refusal::PrivateAddress.into());
        }
        Ok(addresses)
    }
}

//! Connects a session to the gateway, when it starts and again when it is adopted.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentd_core::link::NETWORK_SOCKET;
use agentd_core::network::NetworkEvent;
use agentd_gateway::{Passage, Terms};
use agentd_host::blocking;
use anyhow::{Context, Result};

use super::{Session, link};
use crate::daemon::credentials;
use crate::now;

impl Session {
    /// Picks up from the record's events, if there are any.
    pub(super) fn open_passage(&mut self) -> Arc<Passage> {
        let summary = &self.entry.summary;
        let (session_id, profile) = (summary.session_id, summary.profile.clone());
        let (record, live) = (self.record.clone(), Arc::downgrade(&self.live));
        let journal = move |event: &NetworkEvent| {
            let _ = record.log(now(), event);
            if let NetworkEvent::ApprovalRequested { number, target } = event {
                tracing::info!(event = "gateway.approval_requested", %session_id, %profile, number, %target, "a connection waits for approval");
                live.upgrade().inspect(|live| live.report(format!("the session asks to reach {target}: agentd approve {number}, or agentd deny {number}")));
            }
        };
        let terms = Terms {
            session_id,
            profile: summary.profile.clone(),
            access: summary.network.clone(),
            budget: summary.budget,
            journal: Box::new(journal),
        };
        let passage = Passage::new(Arc::clone(&self.daemon.gateway), terms, self.record.logged());
        self.live.status.send_modify(|status| status.passage = Some(Arc::clone(&passage)));
        (self.passage, self.has_network) = (Some(Arc::clone(&passage)), false);
        passage
    }

    pub(super) async fn connect_network(&self, passage: &Arc<Passage>) -> Result<()> {
        if !self.entry.summary.network.mode.uses_gateway() {
            return Ok(());
        }
        let connect = async {
            let (init, relays) = (
                link::connect(&self.folder.0, NETWORK_SOCKET).await?.into_std()?,
                passage.relays(),
            );
            init.set_nonblocking(false)?;
            let (resolver, listeners) =
                blocking(move || agentd_guest::fetch_sockets(init, &relays)).await?;
            passage.serve(resolver, listeners)
        };
        connect.await.context("cannot connect the container to the gateway")
    }

    /// The brokered values were only in the last daemon's memory, so they are read anew.
    pub(super) async fn restore_network(&mut self) -> Result<()> {
        let Some(passage) = self.passage.clone().filter(|_| !self.has_network) else {
            return Ok(());
        };
        let brokered = &self.entry.summary.network.brokered;
        let mut values = BTreeMap::new();
        for credential in self.profile(&self.daemon).iter().flat_map(|profile| &profile.credentials)
        {
            // The session keeps its hosts. A value that is now meant for others must not go to them.
            if brokered
                .get(&credential.name)
                .is_some_and(|hosts| hosts.iter().all(|host| credential.hosts.contains(host)))
            {
                let value = credentials::read(credential, &self.daemon.config.folder).await;
                values.insert(
                    credential.name.clone(),
                    value.map_err(|_| {
                        format!(
                            "the credential {} could not be read again after a restart",
                            credential.name
                        )
                    }),
                );
            }
        }
        passage.entrust(values);
        self.connect_network(&passage).await?;
        self.has_network = true;
        Ok(())
    }

    pub(super) fn over_budget(&self) -> Option<String> {
        self.passage.as_ref()?.over_budget().borrow().clone()
    }

    pub(super) fn budget_spent(&self) -> impl Future<Output = ()> + use<> {
        let verdict = self.passage.as_ref().map(|passage| passage.over_budget());
        async move {
            let Some(mut verdict) = verdict else { return std::future::pending().await };
            if verdict.wait_for(Option::is_some).await.is_err() {
                std::future::pending().await
            }
        }
    }
}

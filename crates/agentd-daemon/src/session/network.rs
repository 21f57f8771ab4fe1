//! Connects a session to the gateway and to its operator, when it starts and again when it is
//! adopted.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use agentd_core::network::NetworkEvent;
use agentd_core::notice::Occasion;
use agentd_core::secret::NamedSecret;
use agentd_gateway::{SessionGateway, SessionSettings};
use agentd_host::blocking;
use anyhow::{Context, Result};

use super::Session;
use super::sources::KeySources;
use crate::now;

/// A client that keeps trying, or tries many hosts, must not flood the operator.
const MOST_ANNOUNCED: usize = 20;

impl Session {
    /// Picks up from the record's events, if there are any.
    pub(super) fn open_passage(&mut self) -> Arc<SessionGateway> {
        let summary = &self.entry.summary;
        let (session_id, profile) = (summary.session_id, summary.profile.clone());
        let (record, live, daemon) =
            (self.record.clone(), Arc::downgrade(&self.live), Arc::clone(&self.daemon));
        let announced = Mutex::new(HashSet::new());
        let journal = move |event: &NetworkEvent| {
            let _ = record.log(now(), event);
            daemon.metrics.saw(&profile, event);
            if let NetworkEvent::ApprovalRequested { number, target } = event {
                tracing::info!(
                    event = "gateway.approval_requested", %session_id, %profile, number, %target,
                    "a connection waits for approval"
                );
                let text = format!(
                    "the session asks to reach {target}: agentd approve {number}, or agentd deny \
                     {number}"
                );
                live.upgrade().inspect(|live| live.report(text.clone()));
                let mut announced = announced.lock().unwrap();
                if announced.len() < MOST_ANNOUNCED && announced.insert(target.clone()) {
                    daemon.announce(session_id, Occasion::Approval, text);
                }
            }
        };
        let terms = SessionSettings {
            session_id,
            profile: summary.profile.clone(),
            access: summary.network.clone(),
            budget: summary.budget,
            prices: self.config.prices.clone(),
            last_sign_of_life: Arc::clone(&self.last_sign_of_life),
            journal: Box::new(journal),
        };
        let (gateway, sources) = (Arc::clone(&self.daemon.gateway), KeySources::of(self));
        let passage = SessionGateway::new(gateway, terms, Box::new(sources), self.record.logged());
        self.live.status.send_modify(|status| status.passage = Some(Arc::clone(&passage)));
        (self.passage, self.is_connected) = (Some(Arc::clone(&passage)), false);
        passage
    }

    /// `held` are the credentials whose values the session has.
    pub(super) async fn connect(
        &self,
        passage: &Arc<SessionGateway>,
        held: &[NamedSecret],
    ) -> Result<()> {
        passage.keys.also_mask(held.iter().cloned().chain(self.repo_token()).collect());
        let (folder, relays) = (
            self.folder.0.clone(),
            self.entry.summary.network.mode.uses_gateway().then(|| passage.relays()),
        );
        let connect = async {
            let sockets = blocking(move || agentd_guest::fetch_sockets(&folder, relays)).await?;
            if let Some((resolver, listeners)) = sockets.gateway {
                use agentd_host::net;
                let all = listeners
                    .into_iter()
                    .map(net::tcp_connections)
                    .collect::<Result<Vec<_>, _>>()?;
                passage.serve(
                    net::datagrams(resolver)?,
                    Box::pin(futures_util::stream::select_all(all)),
                );
            }
            self.open_talk(sockets.talk, Arc::clone(passage))
        };
        connect.await.context("cannot connect to the container's sockets")
    }

    /// While a socket from a container is open, that container keeps one of the user's keyrings,
    /// even after its removal.
    pub(super) async fn disconnect(&self) {
        if let Some(passage) = &self.passage {
            passage.close().await;
        }
        self.close_talk();
    }

    /// The brokered values were only in the last daemon's memory, so they are read anew.
    pub(super) async fn restore_network(&mut self) -> Result<()> {
        let Some(passage) = self.passage.clone().filter(|_| !self.is_connected) else {
            return Ok(());
        };
        passage.keys.read_missing().await;
        self.connect(&passage, self.credentials.as_deref().unwrap_or_default()).await?;
        self.is_connected = true;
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

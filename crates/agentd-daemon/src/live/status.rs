//! What a session shares with its clients, and with those who may stop it.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agentd_audit::OutputView;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_gateway::{Approvals, SessionGateway};
use agentd_protocol::api::Approval;
use tokio::sync::watch;

use super::output_masks::OutputMasks;
use super::slot::Slot;
use super::talk::Talk;

/// A session can cause lines of progress, so their number needs a bound.
const MOST_PROGRESS: usize = 200;

pub struct Live {
    status: watch::Sender<Status>,
    /// The uid that asked for a stop.
    stopped_by: watch::Sender<Option<u32>>,
    /// Each finding sets it anew.
    fills_a_disk: watch::Sender<Option<Ending>>,
    /// Set whenever the session prints or talks.
    pub last_sign_of_life: Arc<Mutex<Instant>>,
    /// Set whenever a byte passes the gateway. Only this ends a rest, and not a message.
    pub last_traffic: Arc<Mutex<Instant>>,
    pub slot: Arc<Slot>,
    pub output_masks: Arc<OutputMasks>,
}

#[derive(Clone, Default)]
pub struct Status {
    pub progress: Vec<String>,
    pub output: OutputView,
    pub gateway: Option<Arc<SessionGateway>>,
    pub talk: Option<Arc<Talk>>,
    pub is_stalled: bool,
    pub trouble: Option<Trouble>,
    pub is_sealed: bool,
}

/// Why a session cannot go on at present.
#[derive(Clone, PartialEq)]
pub enum Trouble {
    /// The session will go on or be sealed in time, so its clients wait.
    Waiting(String),
    Sealing(String),
}

impl Status {
    /// What the session needs a person for, each as a sentence.
    pub fn waits(&self, id: SessionId, approvals: &Approvals) -> Vec<String> {
        let mut waits = Vec::new();
        for (_, question) in self.talk.iter().flat_map(|talk| talk.questions()) {
            waits.push(format!("asks: {question}"));
        }
        for Approval { number, session_id, subject, .. } in approvals.list() {
            if session_id == id {
                waits.push(format!("wants to {subject}: agentd approve {number}"));
            }
        }
        waits
    }
}

impl Default for Live {
    fn default() -> Self {
        Self {
            status: Default::default(),
            stopped_by: Default::default(),
            fills_a_disk: Default::default(),
            last_sign_of_life: Arc::new(Mutex::new(Instant::now())),
            last_traffic: Arc::new(Mutex::new(Instant::now())),
            slot: Arc::default(),
            output_masks: Arc::default(),
        }
    }
}

impl Live {
    /// Stands in for that of a session which has been sealed.
    pub fn sealed() -> Arc<Self> {
        let live = Arc::new(Self::default());
        live.set_sealed();
        live
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub fn report(&self, progress: String) {
        self.status.send_modify(|status| {
            if status.progress.len() < MOST_PROGRESS {
                status.progress.push(progress);
            }
        });
    }

    pub fn show_output(&self, output: OutputView) {
        self.status.send_modify(|status| status.output = output);
    }

    pub fn set_trouble(&self, trouble: Option<Trouble>) {
        self.status.send_modify(|status| status.trouble = trouble);
    }

    pub fn set_sealed(&self) {
        self.status.send_modify(|status| status.is_sealed = true);
    }

    pub fn set_gateway(&self, gateway: Arc<SessionGateway>) {
        self.status.send_modify(|status| status.gateway = Some(gateway));
    }

    pub fn set_talk(&self, talk: Arc<Talk>) {
        self.status.send_modify(|status| status.talk = Some(talk));
    }

    pub fn is_connected(&self) -> bool {
        self.status.borrow().talk.as_ref().is_some_and(|talk| talk.is_open())
    }

    /// Ends the session's connections. While one is open, its container keeps one of the user's
    /// keyrings, even after its removal.
    pub async fn disconnect(&self) {
        let Status { gateway, talk, .. } = self.status();
        if let Some(gateway) = gateway {
            gateway.close().await;
        }
        if let Some(talk) = talk {
            talk.close();
        }
    }

    pub fn note_sign_of_life(&self) {
        *self.last_sign_of_life.lock().unwrap() = Instant::now();
        self.set_stalled(false);
    }

    pub fn idle_for(&self) -> Duration {
        let last_traffic = *self.last_traffic.lock().unwrap();
        self.last_sign_of_life.lock().unwrap().max(last_traffic).elapsed()
    }

    pub fn set_stalled(&self, is_stalled: bool) {
        self.status.send_if_modified(|status| {
            std::mem::replace(&mut status.is_stalled, is_stalled) != is_stalled
        });
    }

    pub fn request_stop(&self, uid: u32) {
        self.stopped_by.send_replace(Some(uid));
    }

    pub fn stopped_by(&self) -> Option<u32> {
        *self.stopped_by.borrow()
    }

    pub async fn stop_requested(&self) {
        let _ = self.stopped_by.subscribe().wait_for(Option::is_some).await;
    }

    /// `folder` is on the disk that the session is filling.
    pub fn blame_for_disk(&self, folder: &Path) {
        let reason = format!(
            "it was filling the disk of {}; have it write less, or free some space",
            folder.display()
        );
        self.fills_a_disk.send_replace(Some(Ending::because(Outcome::Interrupted, reason)));
    }

    pub fn fills_a_disk(&self) -> Option<Ending> {
        self.fills_a_disk.borrow().clone()
    }

    pub async fn found_filling_a_disk(&self) -> Ending {
        loop {
            let next_finding = self.found_filling_again();
            match self.fills_a_disk() {
                Some(ending) => return ending,
                None => next_finding.await,
            }
        }
    }

    /// Only a finding after this call counts.
    pub fn found_filling_again(&self) -> impl Future<Output = ()> + use<> {
        let mut findings = self.fills_a_disk.subscribe();
        async move { drop(findings.changed().await) }
    }
}

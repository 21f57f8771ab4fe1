//! What the gateway writes into `events.jsonl`, and what that adds up to. A new daemon reads the
//! events back, so they are also the gateway's memory.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::target::{Host, Target};
use crate::mask::Masker;
use crate::metering::{Tokens, Usage};
use crate::outage::ModelRefusal;

/// Past this many lines about connections and refusals, they are only counted.
const MAX_CONNECTION_EVENTS: u64 = 20_000;
const MAX_HOSTS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum NetworkEvent {
    /// A name was given an address in the container.
    Lookup {
        name: Host,
    },
    /// Written at once, so that even a killed daemon has noted each connection.
    Connecting {
        #[serde(flatten)]
        target: Target,
    },
    Connection {
        #[serde(flatten)]
        target: Target,
        allowed: bool,
        bytes_sent: u64,
        bytes_received: u64,
        reason: Option<String>,
    },
    ConnectionsOmitted,
    ApprovalRequested {
        number: u64,
        #[serde(flatten)]
        target: Target,
    },
    /// Without a uid, nobody answered in time.
    Approval {
        number: u64,
        #[serde(flatten)]
        target: Target,
        approved: bool,
        uid: Option<u32>,
    },
    ModelCall {
        #[serde(flatten)]
        target: Target,
        model: Option<String>,
        #[serde(flatten)]
        tokens: Tokens,
        usd: Option<f64>,
        day: NaiveDate,
        /// The reply was cut off, or a part of it had no price, so the figures are partly a guess.
        estimated: bool,
    },
    BudgetExceeded {
        reason: String,
    },
    /// A model call has failed for a cause that passes.
    ModelRefused(ModelRefusal),
    /// Written for the first call that gets through, and for the first other answer after a refusal.
    ModelAnswered {
        #[serde(flatten)]
        target: Target,
        succeeded: bool,
    },
}

impl NetworkEvent {
    /// Masks the free text. A host was masked before anything was decided about it.
    pub fn mask(&mut self, masker: &Masker) {
        let text = match self {
            Self::Connection { reason, .. } => reason.as_mut(),
            Self::ModelCall { model, .. } => model.as_mut(),
            Self::BudgetExceeded { reason } => Some(reason),
            Self::ModelRefused(refusal) => Some(&mut refusal.denial.message),
            Self::Lookup { .. }
            | Self::ModelAnswered { .. }
            | Self::Connecting { .. }
            | Self::ConnectionsOmitted
            | Self::ApprovalRequested { .. }
            | Self::Approval { .. } => None,
        };
        if let Some(text) = text {
            *text = masker.text(text);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostTraffic {
    #[serde(flatten)]
    pub target: Target,
    pub connections: u64,
    pub refused: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

#[derive(Default)]
pub struct Traffic {
    hosts: BTreeMap<Target, HostTraffic>,
    /// The operator's answers.
    pub answers: BTreeMap<Target, bool>,
    pub usage: Usage,
    pub over_budget: Option<String>,
    /// Set while the last model call is one that was refused.
    pub refusal: Option<ModelRefusal>,
    /// Whether any model call has got through.
    pub has_got_through: bool,
    connection_events: u64,
}

impl Traffic {
    /// Counts `event`, and returns the line to write for it, if there is still room for one.
    pub fn add(&mut self, event: NetworkEvent) -> Option<NetworkEvent> {
        self.count(&event);

        let is_about_connections = matches!(
            event,
            NetworkEvent::Connecting { .. }
                | NetworkEvent::Connection { .. }
                | NetworkEvent::ConnectionsOmitted
                | NetworkEvent::ModelRefused(_)
                | NetworkEvent::ModelAnswered { .. }
        );
        if !is_about_connections {
            return Some(event);
        }

        self.connection_events += 1;
        match self.connection_events.cmp(&(MAX_CONNECTION_EVENTS + 1)) {
            Ordering::Less => Some(event),
            Ordering::Equal => Some(NetworkEvent::ConnectionsOmitted),
            Ordering::Greater => None,
        }
    }

    fn count(&mut self, event: &NetworkEvent) {
        match event {
            NetworkEvent::Connecting { target } => {
                // Listed at once, because the connection may stay open until the session ends.
                self.host(target);
            }
            NetworkEvent::Connection { target, allowed, bytes_sent, bytes_received, .. } => {
                let Some(host) = self.host(target) else { return };
                if *allowed {
                    host.connections += 1;
                } else {
                    host.refused += 1;
                }
                host.bytes_sent += bytes_sent;
                host.bytes_received += bytes_received;
            }
            NetworkEvent::Approval { target, approved, uid: Some(_), .. } => {
                self.answers.insert(target.clone(), *approved);
            }
            NetworkEvent::ModelCall { tokens, usd, day, .. } => self.usage.add(*tokens, *usd, *day),
            NetworkEvent::BudgetExceeded { reason } => {
                self.over_budget.get_or_insert(reason.clone());
            }
            NetworkEvent::ModelRefused(refusal) => self.refusal = Some(refusal.clone()),
            NetworkEvent::ModelAnswered { succeeded, .. } => {
                self.refusal = None;
                self.has_got_through |= succeeded;
            }
            _ => {}
        }
    }

    /// Adds the host if it is new, and there is room for it.
    fn host(&mut self, target: &Target) -> Option<&mut HostTraffic> {
        if self.hosts.len() >= MAX_HOSTS && !self.hosts.contains_key(target) {
            return None;
        }

        let unused = || HostTraffic {
            target: target.clone(),
            connections: 0,
            refused: 0,
            bytes_sent: 0,
            bytes_received: 0,
        };
        Some(self.hosts.entry(target.clone()).or_insert_with(unused))
    }

    pub fn hosts(&self) -> Vec<HostTraffic> {
        self.hosts.values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_listed_while_its_first_connection_is_open() {
        let mut traffic = Traffic::default();
        let target: Target = "a.test".parse().unwrap();
        traffic.add(NetworkEvent::Connecting { target: target.clone() });
        assert_eq!(traffic.hosts()[0].target, target);
    }

    #[test]
    fn a_refusal_is_read_back_and_stands_until_the_next_answer() {
        let line = r#"{"event":"model_refused","host":"a.test","port":443,"key":{"brokered":"KEY"},
            "kind":"spent","message":"no","until":null,"seen":"2027-01-01T00:00:00Z"}"#;
        let mut traffic = Traffic::default();
        traffic.add(serde_json::from_str(line).unwrap());
        let target = traffic.refusal.clone().unwrap().target;

        traffic.add(NetworkEvent::ModelAnswered { target, succeeded: false });
        assert_eq!(traffic.refusal, None);
        assert!(!traffic.has_got_through);
    }

    #[test]
    fn past_the_bound_connections_are_counted_but_not_written() {
        let event = NetworkEvent::Connection {
            target: "a.test".parse().unwrap(),
            allowed: true,
            bytes_sent: 1,
            bytes_received: 2,
            reason: None,
        };
        assert_eq!(
            serde_json::from_str::<NetworkEvent>(&serde_json::to_string(&event).unwrap()).unwrap(),
            event
        );
        let mut traffic = Traffic::default();
        let written: Vec<_> = (0..30_000).filter_map(|_| traffic.add(event.clone())).collect();
        assert_eq!(written.len(), 20_001);
        assert_eq!(written.last(), Some(&NetworkEvent::ConnectionsOmitted));
        assert_eq!(traffic.hosts()[0].connections, 30_000);
        assert_eq!(traffic.hosts()[0].bytes_received, 60_000);
        assert!(traffic.add(NetworkEvent::BudgetExceeded { reason: String::new() }).is_some());
    }
}

//! A model call in flight. It is charged when its reply is whole, or when it is dropped.

use std::sync::Arc;

use agentd_core::metering::{Call, Meter};
use agentd_core::network::Target;
use tokio::sync::OwnedSemaphorePermit;

use super::billing::{Billing, Charge};

#[derive(PartialEq)]
enum Progress {
    Sent,
    /// The server has accepted the call, so it costs something however it ends.
    Replying,
    Settled,
}

/// A call's share of its session's limits.
pub struct Permits {
    pub _call: OwnedSemaphorePermit,
    pub large_body: Option<OwnedSemaphorePermit>,
}

pub struct MeteredCall {
    billing: Arc<Billing>,
    target: Target,
    call: Call,
    request_bytes: usize,
    permits: Permits,
    meter: Meter,
    progress: Progress,
}

impl MeteredCall {
    pub(super) fn new(
        billing: Arc<Billing>,
        target: Target,
        call: Call,
        request_bytes: usize,
        permits: Permits,
    ) -> Self {
        let meter = Meter::default();
        Self { billing, target, call, request_bytes, permits, meter, progress: Progress::Sent }
    }

    /// Whether the reply must be read to its end even if the client leaves, to learn its cost.
    pub fn must_finish(&self) -> bool {
        self.progress != Progress::Settled && self.billing.has_budget()
    }

    /// The server has answered with a success, so the request's body is no longer held.
    pub fn accepted(mut self) -> Self {
        self.progress = Progress::Replying;
        self.permits.large_body = None;
        self
    }

    /// Call this before the client gets `bytes`, so that its next call finds this one counted.
    pub fn read(&mut self, bytes: &[u8]) {
        if self.progress != Progress::Replying {
            return;
        }

        self.meter.push(bytes);
        if self.meter.reading().is_done {
            self.finish();
        }
    }

    /// The reply is whole.
    pub fn finish(&mut self) {
        if self.progress != Progress::Replying {
            return;
        }
        self.meter.finish();

        let reading = self.meter.reading();
        let is_cut_off = self.meter.is_stream() && !reading.is_done;
        let estimate = reading.estimate(self.request_bytes);
        match reading.tokens {
            // Anthropic's first event has a usage, which counts next to no output.
            Some(reported) if is_cut_off => {
                self.charge(Charge { tokens: estimate, is_estimate: estimate != reported });
            }
            Some(reported) => self.charge(Charge { tokens: reported, is_estimate: false }),
            None if reading.has_failed => {}
            None if is_cut_off => self.charge(Charge { tokens: estimate, is_estimate: true }),
            None if self.billing.has_budget() => self.billing.stop_session(format!(
                "the budget cannot be enforced: a reply from {} reported no usage",
                self.target
            )),
            None => {}
        }
        self.progress = Progress::Settled;
    }

    fn charge(&self, charge: Charge) {
        self.billing.charge(&self.target, &self.call, self.meter.reading(), charge);
    }
}

impl Drop for MeteredCall {
    fn drop(&mut self) {
        if self.progress == Progress::Replying {
            let tokens = self.meter.reading().estimate(self.request_bytes);
            self.charge(Charge { tokens, is_estimate: true });
        }
    }
}

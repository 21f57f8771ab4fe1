//! A model call in flight. It is charged when its reply is whole, or when it is dropped.

use std::io;
use std::sync::Arc;

use agentd_core::metering::{Call, Meter};
use agentd_core::outage::Denial;
use tokio::sync::OwnedSemaphorePermit;

use super::billing::{Billing, Charge};
use super::witness::{Witness, now};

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
    pub witness: Witness,
    billing: Arc<Billing>,
    call: Call,
    request_bytes: usize,
    permits: Permits,
    meter: Meter,
    progress: Progress,
    has_failed: bool,
}

impl MeteredCall {
    pub(super) fn new(
        billing: Arc<Billing>,
        witness: Witness,
        call: Call,
        request_bytes: usize,
        permits: Permits,
    ) -> Self {
        let meter = Meter::default();
        Self {
            witness,
            billing,
            call,
            request_bytes,
            permits,
            meter,
            progress: Progress::Sent,
            has_failed: false,
        }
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
        } else {
            // A client hangs up as soon as it reads an error.
            self.report_failure();
        }
    }

    /// The reply is whole.
    pub fn finish(&mut self) {
        if self.progress != Progress::Replying {
            return;
        }
        self.meter.finish();
        self.report_failure();
        if !self.has_failed {
            self.witness.succeeded();
        }

        let reading = self.meter.reading();
        let is_cut_off = self.meter.is_stream() && !reading.is_done;
        let estimate = reading.estimate(self.request_bytes);
        match reading.tokens {
            // Anthropic's first event has a usage, which counts next to no output.
            Some(reported) if is_cut_off => {
                self.charge(Charge { tokens: estimate, is_estimate: estimate != reported });
            }
            Some(reported) => self.charge(Charge { tokens: reported, is_estimate: false }),
            None if reading.failure.is_some() => {}
            None if is_cut_off => self.charge(Charge { tokens: estimate, is_estimate: true }),
            None if self.billing.has_budget() => self.billing.stop_session(format!(
                "the budget cannot be enforced: a reply from {} reported no usage",
                self.witness.target
            )),
            None => {}
        }
        self.progress = Progress::Settled;
    }

    /// The reply has ended before it was whole.
    pub fn break_off(self, error: &io::Error) {
        if self.progress == Progress::Replying && !self.has_failed {
            let target = &self.witness.target;
            self.witness.lost_connection(format!("the reply from {target} broke off: {error}"));
        }
    }

    /// Does nothing unless the reply has an error in it that is not yet reported.
    fn report_failure(&mut self) {
        if let Some(event) = &self.meter.reading().failure
            && !self.has_failed
        {
            self.has_failed = true;
            self.witness.failed(Denial::of_event(event, now()));
        }
    }

    fn charge(&self, charge: Charge) {
        self.billing.charge(&self.witness.target, &self.call, self.meter.reading(), charge);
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

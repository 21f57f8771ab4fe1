//! What `/metrics` shows. The counts begin at zero with each start of the daemon.

use std::time::Duration;

use agentd_config::Config;
use agentd_core::lifecycle::State;
use agentd_core::names::ProfileName;
use agentd_core::network::NetworkEvent;
use agentd_core::outcome::Outcome;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, HistogramOpts, HistogramVec, IntGaugeVec, Opts, Registry, TextEncoder,
};

const PHASE_SECONDS: [f64; 12] =
    [0.01, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 1800.0, 3600.0, 14400.0];
const UNFINISHED: [State; 5] =
    [State::Queued, State::Preparing, State::Running, State::Stopping, State::Sealing];
const TOKEN_KINDS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];

/// What the daemon says no to.
#[derive(Clone, Copy)]
pub enum Refused {
    Run,
    Login,
    Webhook,
}

const REFUSED: [&str; 3] = ["run", "login", "webhook"];

pub struct Metrics {
    registry: Registry,
    sessions: IntGaugeVec,
    outcomes: CounterVec,
    phases: HistogramVec,
    tokens: CounterVec,
    dollars: CounterVec,
    refused_connections: CounterVec,
    refused_requests: CounterVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        fn added<T: Collector + Clone + 'static>(
            to: &Registry,
            metric: T,
        ) -> prometheus::Result<T> {
            to.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("agentd".into()), None)?;
        let counter = |name, help, labels: &[&str]| {
            added(&registry, CounterVec::new(Opts::new(name, help), labels)?)
        };
        let sessions = Opts::new("sessions", "Sessions that are not sealed yet.");
        let phases = HistogramOpts::new("phase_seconds", "How long sessions stayed in a state.");
        Ok(Self {
            sessions: added(&registry, IntGaugeVec::new(sessions, &["state"])?)?,
            phases: added(
                &registry,
                HistogramVec::new(phases.buckets(PHASE_SECONDS.into()), &["phase"])?,
            )?,
            outcomes: counter("outcomes_total", "Sealed sessions.", &["profile", "outcome"])?,
            tokens: counter(
                "tokens_total",
                "Tokens of metered model calls.",
                &["profile", "kind"],
            )?,
            dollars: counter("usd_total", "What the calls with a price cost.", &["profile"])?,
            refused_connections: counter(
                "refused_connections_total",
                "Connections that the gateway did not make.",
                &["profile"],
            )?,
            refused_requests: counter(
                "refused_requests_total",
                "Runs, logins and deliveries that were refused.",
                &["kind"],
            )?,
            registry,
        })
    }

    pub fn left(&self, state: State, after: Duration) {
        self.phases.with_label_values(&[state.to_string()]).observe(after.as_secs_f64());
    }

    pub fn sealed(&self, profile: &ProfileName, outcome: Outcome) {
        self.outcomes.with_label_values(&[profile.as_str(), outcome.into()]).inc();
    }

    pub fn refused(&self, what: Refused) {
        self.refused_requests.with_label_values(&[REFUSED[what as usize]]).inc();
    }

    pub fn saw(&self, profile: &ProfileName, event: &NetworkEvent) {
        let profile = profile.as_str();
        match event {
            NetworkEvent::ModelCall { tokens, usd, .. } => {
                for (kind, count) in TOKEN_KINDS.into_iter().zip(tokens.counts()) {
                    self.tokens.with_label_values(&[profile, kind]).inc_by(count as f64);
                }
                self.dollars.with_label_values(&[profile]).inc_by(usd.unwrap_or(0.0));
            }
            NetworkEvent::Connection { allowed: false, .. } => {
                self.refused_connections.with_label_values(&[profile]).inc()
            }
            _ => {}
        }
    }

    /// A series that first appears at 1 has no increase for an alert to see.
    fn start_at_zero(&self, profile: &str) {
        self.dollars.with_label_values(&[profile]);
        self.refused_connections.with_label_values(&[profile]);
        for kind in TOKEN_KINDS {
            self.tokens.with_label_values(&[profile, kind]);
        }
        for outcome in Outcome::NAMES {
            self.outcomes.with_label_values(&[profile, outcome]);
        }
    }

    /// `states` are those of the sessions that are not sealed.
    pub fn text(&self, states: &[State], config: &Config) -> anyhow::Result<String> {
        for state in UNFINISHED {
            let label = [state.to_string()];
            let count = states.iter().filter(|other| **other == state).count();
            self.sessions.with_label_values(&label).set(count as i64);
            self.phases.with_label_values(&label);
        }
        for kind in REFUSED {
            self.refused_requests.with_label_values(&[kind]);
        }
        for profile in &config.profiles {
            self.start_at_zero(profile.name.as_str());
        }
        Ok(TextEncoder::new().encode_to_string(&self.registry.gather())?)
    }
}

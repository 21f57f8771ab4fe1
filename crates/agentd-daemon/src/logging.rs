//! Log lines on stderr: JSON for programs, text on a terminal.

use std::io::{IsTerminal, stderr};

use agentd_core::summary::Summary;
use tracing::{Level, Span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub fn start() {
    if stderr().is_terminal() {
        let text = tracing_subscriber::fmt().with_writer(stderr);
        return text.with_target(false).log_internal_errors(false).init();
    }
    let json = json_subscriber::layer()
        .with_writer(stderr)
        .with_target(false)
        .log_internal_errors(false)
        .with_current_span(false)
        .with_span_list(false)
        .flatten_event(true)
        .flatten_span_list_on_top_level(true);
    tracing_subscriber::registry().with(LevelFilter::from_level(Level::INFO)).with(json).init();
}

/// Every line that is logged in it names the session and its profile.
pub(crate) fn session_span(summary: &Summary) -> Span {
    let Summary { session_id, profile, .. } = summary;
    tracing::info_span!(parent: None, "session", %session_id, %profile)
}

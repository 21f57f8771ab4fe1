//! Log lines on stderr: JSON for programs, text on a terminal.

use std::io::{IsTerminal, stderr};

pub fn start() {
    let lines =
        tracing_subscriber::fmt().with_writer(stderr).with_target(false).log_internal_errors(false);
    if stderr().is_terminal() {
        lines.init();
    } else {
        lines.json().flatten_event(true).with_current_span(false).with_span_list(false).init();
    }
}

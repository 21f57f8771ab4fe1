//! What the writer and the readers of the output's files agree on.

use agentd_core::output::Stream;

pub const LOG: &str = "output.log";
pub const STREAMS: &str = "output.streams";
pub const OVERFLOW: &str = "overflow";

/// Fifteen digits and a line feed.
pub const SWITCH_BYTES: u64 = 16;

/// The size of the head, of the tail, and of each overflow file.
pub fn half_of(limit: u64) -> u64 {
    limit.div_ceil(2)
}

pub fn omission_note(bytes: u64) -> String {
    format!("\n[agentd: {bytes} bytes of output are left out here, because of limits.output]\n")
}

pub fn stream_after(switches: u64) -> Stream {
    if switches.is_multiple_of(2) { Stream::Stdout } else { Stream::Stderr }
}

//! Masking of text that arrives in pieces.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::forms::{is_space, squeeze, start_of_last};
use super::patterns::{Found, Patterns, Unfinished};
use crate::names::VariableName;

/// A finished line is passed on at once if at most this much of its end could start a wrapped
/// value. Otherwise any line that ends in a key's first letter would wait for the next one.
pub(super) const HARMLESS_START: usize = 7;

/// How much white space may follow the start of a value before that start is passed on.
const MAX_HELD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// `[masked:NAME]` stands for a value.
    Named,
    /// An asterisk stands for each of its visible bytes.
    Wire,
}

pub struct MaskedStream {
    patterns: Arc<Patterns>,
    style: Style,
    /// The input from where a form may have started.
    pending: Vec<u8>,
    /// How much of `pending` has been passed on. It stays, so that the rest is still recognised.
    passed: usize,
    /// Whether the last thing passed on was a mask.
    in_mask: bool,
    seen: BTreeSet<usize>,
}

impl MaskedStream {
    pub(super) fn new(patterns: Arc<Patterns>, style: Style) -> Self {
        Self {
            patterns,
            style,
            pending: Vec::new(),
            passed: 0,
            in_mask: false,
            seen: BTreeSet::new(),
        }
    }

    pub(super) fn set_patterns(&mut self, patterns: Arc<Patterns>) {
        self.patterns = patterns;
    }

    /// Returns what is safe to pass on so far.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        if self.patterns.is_empty() {
            return bytes.to_vec();
        }
        self.pending.extend_from_slice(bytes);
        let text = squeeze(&self.pending);

        let end = self.pending.len();
        let mut keep_from = end;
        let mut cut = end;
        if let Some(Unfinished { length, whole_length }) = self.patterns.unfinished(&text) {
            keep_from = start_of_last(&self.pending, length);

            let is_awaited = self.style == Style::Wire || bytes.ends_with(b"\n");
            let is_harmless = is_awaited && length <= HARMLESS_START.min(whole_length / 2);
            if !is_harmless && end - keep_from <= MAX_HELD_BYTES {
                cut = keep_from;
            }
        }

        let masked = self.pass_on(&text, cut);
        self.forget_before(keep_from);
        masked
    }

    /// What has been passed on is kept without its white space, which could be endless.
    fn forget_before(&mut self, start: usize) {
        let mut kept = squeeze(&self.pending[start..self.passed]);
        let passed = kept.len();
        kept.extend_from_slice(&self.pending[self.passed..]);

        self.pending = kept;
        self.passed = passed;
    }

    /// Returns what was held back, at the end of the input.
    pub fn finish(&mut self) -> Vec<u8> {
        let masked = self.pass_on(&squeeze(&self.pending), self.pending.len());
        self.pending.clear();
        self.passed = 0;
        masked
    }

    /// The credentials that have been masked so far.
    pub fn seen(&self) -> impl Iterator<Item = &VariableName> {
        self.seen.iter().map(|secret| self.patterns.name(*secret))
    }

    /// Passes on `pending` up to `cut`, and further where a match crosses it. `text` is `pending`,
    /// squeezed.
    fn pass_on(&mut self, text: &[u8], cut: usize) -> Vec<u8> {
        let mut masked = Vec::with_capacity(self.pending.len());
        let mut visible = (0..self.pending.len()).filter(|index| !is_space(self.pending[*index]));
        let mut consumed = 0;

        for Found { range, secret } in self.patterns.find(text) {
            // From positions in `text` to those in `pending`.
            let start = visible.nth(range.start - consumed).unwrap_or_default();
            let last = range.len().checked_sub(2).and_then(|between| visible.nth(between));
            let end = last.unwrap_or(start) + 1;
            consumed = range.end;
            if start >= cut || end <= self.passed {
                continue;
            }

            let first = start.max(self.passed);
            let continues_a_mask = self.in_mask && start < self.passed;
            masked.extend_from_slice(&self.pending[self.passed..first]);
            match self.style {
                Style::Wire => {
                    let hide = |byte: &u8| if is_space(*byte) { *byte } else { b'*' };
                    masked.extend(self.pending[first..end].iter().map(hide));
                }
                Style::Named if continues_a_mask => {}
                Style::Named => {
                    let mask = format!("[masked:{}]", self.patterns.name(secret));
                    masked.extend_from_slice(mask.as_bytes());
                }
            }

            self.seen.insert(secret);
            self.passed = end;
            self.in_mask = true;
        }

        if self.passed < cut {
            masked.extend_from_slice(&self.pending[self.passed..cut]);
            self.passed = cut;
            self.in_mask = false;
        }
        masked
    }
}

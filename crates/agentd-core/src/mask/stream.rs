//! Masking of text that arrives in pieces.

use std::collections::BTreeSet;

use super::forms::{is_space, squeeze, start_of_last};
use super::{Found, Masker};
use crate::names::VariableName;

/// A finished line is passed on at once if at most this much of its end could start a wrapped
/// value. Otherwise any line that ends in a key's first letter would wait for the next one.
pub(super) const HARMLESS_START: usize = 7;

/// How much white space may follow the start of a value before that start is passed on.
const MOST_HELD: usize = 1 << 20;

pub struct MaskedStream {
    masker: Masker,
    is_for_wire: bool,
    /// The input from where a form may have started.
    pending: Vec<u8>,
    /// How much of `pending` has been passed on. It stays, so that the rest is still recognised.
    passed: usize,
    /// Whether the last thing passed on was a mask.
    in_mask: bool,
    seen: BTreeSet<usize>,
}

impl MaskedStream {
    pub(super) fn new(masker: Masker, is_for_wire: bool) -> Self {
        Self {
            masker,
            is_for_wire,
            pending: Vec::new(),
            passed: 0,
            in_mask: false,
            seen: BTreeSet::new(),
        }
    }

    /// Returns what is safe to pass on so far.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        if self.masker.is_empty() {
            return bytes.to_vec();
        }
        self.pending.extend_from_slice(bytes);
        let text = squeeze(&self.pending);
        let end = self.pending.len();
        let (keep_from, cut) = match self.masker.0.unfinished(&text) {
            None => (end, end),
            Some((length, whole)) => {
                let start = start_of_last(&self.pending, length);
                let harmless = length <= HARMLESS_START.min(whole / 2)
                    && (self.is_for_wire || bytes.ends_with(b"\n"));
                (start, if harmless || end - start > MOST_HELD { end } else { start })
            }
        };
        let masked = self.pass_on(&text, cut);
        let mut kept = squeeze(&self.pending[keep_from..self.passed]);
        let passed = std::mem::replace(&mut self.passed, kept.len());
        kept.extend_from_slice(&self.pending[passed..]);
        self.pending = kept;
        masked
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
        self.seen.iter().map(|name| &self.masker.0.names[*name])
    }

    /// Passes on `pending` up to `cut`, and further where a match crosses it. `text` is `pending`,
    /// squeezed.
    fn pass_on(&mut self, text: &[u8], cut: usize) -> Vec<u8> {
        let mut masked = Vec::with_capacity(self.pending.len());
        let mut visible = (0..self.pending.len()).filter(|index| !is_space(self.pending[*index]));
        let mut consumed = 0;
        for Found { range, name } in self.masker.0.find(text) {
            let start = visible.nth(range.start - consumed).unwrap_or_default();
            let last = range.len().checked_sub(2).and_then(|between| visible.nth(between));
            let end = last.unwrap_or(start) + 1;
            consumed = range.end;
            if start >= cut || end <= self.passed {
                continue;
            }
            let first = start.max(self.passed);
            masked.extend_from_slice(&self.pending[self.passed..first]);
            if self.is_for_wire {
                masked.extend(
                    self.pending[first..end]
                        .iter()
                        .map(|byte| if is_space(*byte) { *byte } else { b'*' }),
                );
            } else if start >= self.passed || !self.in_mask {
                masked.extend_from_slice(
                    format!("[masked:{}]", self.masker.0.names[name]).as_bytes(),
                );
            }
            self.seen.insert(name);
            (self.passed, self.in_mask) = (end, true);
        }
        if self.passed < cut {
            masked.extend_from_slice(&self.pending[self.passed..cut]);
            (self.passed, self.in_mask) = (cut, false);
        }
        masked
    }
}

//! Replaces credentials in text with `[masked:NAME]`.
//!
//! Matching ignores white space, so a value is found however it was wrapped or indented.

mod forms;
mod stream;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use crate::names::VariableName;
use crate::secret::NamedSecret;

pub use stream::MaskedStream;

/// The automaton holds only each form's first bytes, which keeps it small for a long key.
const ANCHOR_BYTES: usize = 12;

/// Cheap to clone.
#[derive(Clone)]
pub struct Masker(Arc<Patterns>);

struct Patterns {
    names: Vec<VariableName>,
    /// Each form with the index of its name, sorted by form.
    forms: Vec<(Vec<u8>, usize)>,
    anchors: AhoCorasick,
    longest: usize,
}

struct Found {
    range: Range<usize>,
    name: usize,
}

impl Masker {
    pub fn new(secrets: &[NamedSecret]) -> Self {
        let mut forms = Vec::new();
        for (name, secret) in secrets.iter().enumerate() {
            forms.extend(forms::of(secret.value.expose()).into_iter().map(|form| (form, name)));
        }
        forms.retain(|(form, _)| !form.is_empty());
        forms.sort();
        forms.dedup_by(|a, b| a.0 == b.0);
        let mut anchors: Vec<&[u8]> =
            forms.iter().map(|(form, _)| &form[..form.len().min(ANCHOR_BYTES)]).collect();
        anchors.dedup();
        let anchors = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(anchors);
        Self(Arc::new(Patterns {
            names: secrets.iter().map(|secret| secret.name.clone()).collect(),
            anchors: anchors.expect("the limit on a secret's size bounds the automaton"),
            longest: forms.iter().map(|(form, _)| form.len()).max().unwrap_or(0),
            forms,
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.0.forms.is_empty()
    }

    pub fn stream(&self) -> MaskedStream {
        MaskedStream::new(self.clone(), false)
    }

    /// For a network protocol: asterisks keep every length true, and a peer is not left waiting
    /// for bytes that merely might start a value.
    pub fn wire_stream(&self) -> MaskedStream {
        MaskedStream::new(self.clone(), true)
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut stream = self.stream();
        let mut masked = stream.push(bytes);
        masked.extend(stream.finish());
        masked
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }
}

impl Patterns {
    /// The forms whose first bytes are `start`.
    fn starting_with<'a>(&'a self, start: &'a [u8]) -> impl Iterator<Item = &'a (Vec<u8>, usize)> {
        let first = self.forms.partition_point(|(form, _)| form.as_slice() < start);
        self.forms[first..].iter().take_while(move |(form, _)| form.starts_with(start))
    }

    /// Where forms stand in `text`, in order, with overlapping ones joined.
    fn find(&self, text: &[u8]) -> Vec<Found> {
        let mut found: Vec<Found> = Vec::new();
        let mut from = 0;
        while let Some(anchor) = self.anchors.find(Input::new(text).range(from..)) {
            let start = anchor.start();
            from = start + 1;
            let whole = self.starting_with(&text[anchor.range()]);
            let whole = whole.filter(|(form, _)| text[start..].starts_with(form));
            let Some((form, name)) = whole.max_by_key(|(form, _)| form.len()) else {
                continue;
            };
            let end = start + form.len();
            match found.last_mut() {
                Some(last) if start < last.range.end => last.range.end = last.range.end.max(end),
                _ => found.push(Found { range: start..end, name: *name }),
            }
        }
        found
    }

    /// The length of the longest ending of `text` that could still grow into a form, and the
    /// length of that form.
    fn unfinished(&self, text: &[u8]) -> Option<(usize, usize)> {
        (1..=text.len().min(self.longest)).rev().find_map(|length| {
            let forms = self.starting_with(&text[text.len() - length..]);
            let longer = forms.map(|(form, _)| form.len()).filter(|whole| *whole > length);
            Some((length, longer.min()?))
        })
    }
}

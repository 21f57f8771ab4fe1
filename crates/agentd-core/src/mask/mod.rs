//! Replaces credentials in text with `[masked:NAME]`.
//!
//! Matching ignores white space and letter case, so a value is found however it was wrapped or
//! indented, and after a tool has made a host's or a header's name of it.

mod forms;
mod stream;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use crate::names::VariableName;
use crate::secret::NamedSecret;

use stream::HARMLESS_START;
pub use stream::MaskedStream;

/// The automaton holds only each form's first bytes, which keeps it small for a long key.
const ANCHOR_BYTES: usize = 12;

/// A shorter value may be part of a host's name by chance, as `postgres` is of `postgresql.org`.
const SHORTEST_INSIDE_A_LABEL: usize = 12;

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

    /// Also masks the start of a value that [`crate::text::shorten`] has cut off.
    pub fn text(&self, text: &str) -> String {
        let masked = self.bytes(text.as_bytes());
        let masked = String::from_utf8_lossy(&masked);
        masked.split_inclusive('…').map(|piece| self.without_cut_value(piece)).collect()
    }

    fn without_cut_value(&self, piece: &str) -> String {
        let Some(before) = piece.strip_suffix('…') else { return piece.to_owned() };
        let text = forms::squeeze(before.as_bytes());
        let length = self.0.unfinished(&text).map_or(0, |(length, _)| length);

        match self.0.starting_with(&text[text.len() - length..]).next() {
            Some((_, name)) if length > HARMLESS_START => {
                let kept = &before[..forms::start_of_last(before.as_bytes(), length)];
                format!("{kept}[masked:{}]…", self.0.names[*name])
            }
            _ => piece.to_owned(),
        }
    }

    /// The credential that the name of a host would give away.
    pub fn credential_in_host(&self, host: &str) -> Option<&VariableName> {
        let host = forms::squeeze(host.as_bytes());
        let is_whole_labels = |range: &Range<usize>| {
            host[..range.start].last().is_none_or(|before| *before == b'.')
                && host.get(range.end).is_none_or(|after| *after == b'.')
        };
        let whole = self.0.find(&host).into_iter().find(|Found { range, .. }| {
            range.len() >= SHORTEST_INSIDE_A_LABEL || is_whole_labels(range)
        });
        if let Some(Found { name, .. }) = whole {
            return Some(&self.0.names[name]);
        }

        // Read as a URL, a value with a `/` or an `@` has only a piece of itself as the host. A
        // piece with a dot is a real host, such as that of a database's URL.
        if host.len() <= HARMLESS_START || host.contains(&b'.') {
            return None;
        }
        let holds_it = |form: &[u8]| form.windows(host.len()).any(|piece| piece == host);
        let (_, name) = self.0.forms.iter().find(|(form, _)| holds_it(form))?;
        Some(&self.0.names[*name])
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

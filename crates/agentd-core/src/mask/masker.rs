//! Masks whole texts, and makes the streams that mask pieces.

use std::ops::Range;
use std::sync::Arc;

use super::forms;
use super::patterns::Patterns;
use super::stream::{HARMLESS_START, MaskedStream, Style};
use crate::names::VariableName;
use crate::secret::NamedSecret;

/// A shorter value may be part of a host's name by chance, as `postgres` is of `postgresql.org`.
const SHORTEST_INSIDE_A_LABEL: usize = 12;

/// Cheap to clone.
#[derive(Clone)]
pub struct Masker(Arc<Patterns>, Arc<[NamedSecret]>);

impl Masker {
    pub fn new(secrets: &[NamedSecret]) -> Self {
        Self(Arc::new(Patterns::new(secrets)), secrets.into())
    }

    pub fn with(&self, more: &[NamedSecret]) -> Self {
        if more.is_empty() { self.clone() } else { Self::new(&[&self.1, more].concat()) }
    }

    pub fn secrets(&self) -> &[NamedSecret] {
        &self.1
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn stream(&self) -> MaskedStream {
        MaskedStream::new(self.0.clone(), Style::Named)
    }

    /// Has a stream mask these values from here on. This masker must have been made
    /// [`with`](Self::with) more from the stream's own.
    pub fn take_over(&self, stream: &mut MaskedStream) {
        stream.set_patterns(self.0.clone());
    }

    /// For a network protocol: asterisks keep every length true, and a peer is not left waiting
    /// for bytes that merely might start a value.
    pub fn wire_stream(&self) -> MaskedStream {
        MaskedStream::new(self.0.clone(), Style::Wire)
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
        let length = self.0.unfinished(&text).map_or(0, |unfinished| unfinished.length);

        match self.0.starting_with(&text[text.len() - length..]).next() {
            Some(form) if length > HARMLESS_START => {
                let kept = &before[..forms::start_of_last(before.as_bytes(), length)];
                format!("{kept}[masked:{}]…", self.0.name(form.secret))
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
        for found in self.0.find(&host) {
            if found.range.len() >= SHORTEST_INSIDE_A_LABEL || is_whole_labels(&found.range) {
                return Some(self.0.name(found.secret));
            }
        }

        // Read as a URL, a value with a `/` or an `@` has only a piece of itself as the host. A
        // piece with a dot is a real host, such as that of a database's URL.
        if host.len() <= HARMLESS_START || host.contains(&b'.') {
            return None;
        }
        let form = self.0.first_containing(&host)?;
        Some(self.0.name(form.secret))
    }
}

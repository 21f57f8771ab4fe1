//! Finds the forms of secrets in text. All text here is squeezed.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::forms;
use crate::names::VariableName;
use crate::secret::NamedSecret;

/// The automaton holds only each form's first bytes, which keeps it small for a long key.
const ANCHOR_BYTES: usize = 12;

pub struct Patterns {
    names: Vec<VariableName>,
    /// Sorted.
    forms: Vec<Form>,
    anchors: AhoCorasick,
    longest: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub bytes: Vec<u8>,
    /// The index of the secret that this spells.
    pub secret: usize,
}

pub struct Found {
    pub range: Range<usize>,
    pub secret: usize,
}

/// The end of a text that could still grow into a form.
pub struct Unfinished {
    pub length: usize,
    /// That of the shortest such form.
    pub whole_length: usize,
}

impl Patterns {
    pub fn new(secrets: &[NamedSecret]) -> Self {
        let mut forms = Vec::new();
        for (secret, NamedSecret { value, .. }) in secrets.iter().enumerate() {
            forms.extend(forms::of(value.expose()).into_iter().map(|bytes| Form { bytes, secret }));
        }
        forms.retain(|form| !form.bytes.is_empty());
        forms.sort();
        forms.dedup_by(|a, b| a.bytes == b.bytes);

        let mut anchors: Vec<&[u8]> =
            forms.iter().map(|form| &form.bytes[..form.bytes.len().min(ANCHOR_BYTES)]).collect();
        anchors.dedup();
        let anchors = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(anchors)
            .expect("the limit on a secret's size bounds the automaton");

        Self {
            names: secrets.iter().map(|secret| secret.name.clone()).collect(),
            longest: forms.iter().map(|form| form.bytes.len()).max().unwrap_or(0),
            forms,
            anchors,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    pub fn name(&self, secret: usize) -> &VariableName {
        &self.names[secret]
    }

    pub fn starting_with<'a>(&'a self, start: &'a [u8]) -> impl Iterator<Item = &'a Form> {
        let first = self.forms.partition_point(|form| form.bytes.as_slice() < start);
        self.forms[first..].iter().take_while(move |form| form.bytes.starts_with(start))
    }

    pub fn first_containing(&self, piece: &[u8]) -> Option<&Form> {
        self.forms.iter().find(|form| form.bytes.windows(piece.len()).any(|part| part == piece))
    }

    /// Where forms stand in `text`, in order, with overlapping ones joined.
    pub fn find(&self, text: &[u8]) -> Vec<Found> {
        let mut found: Vec<Found> = Vec::new();
        let mut from = 0;
        while let Some(anchor) = self.anchors.find(Input::new(text).range(from..)) {
            let start = anchor.start();
            from = start + 1;

            let longest = self
                .starting_with(&text[anchor.range()])
                .filter(|form| text[start..].starts_with(&form.bytes))
                .max_by_key(|form| form.bytes.len());
            let Some(form) = longest else { continue };

            let end = start + form.bytes.len();
            match found.last_mut() {
                Some(last) if start < last.range.end => last.range.end = last.range.end.max(end),
                _ => found.push(Found { range: start..end, secret: form.secret }),
            }
        }
        found
    }

    /// The longest ending of `text` that could still grow into a form.
    pub fn unfinished(&self, text: &[u8]) -> Option<Unfinished> {
        (1..=text.len().min(self.longest)).rev().find_map(|length| {
            let whole_length = self
                .starting_with(&text[text.len() - length..])
                .map(|form| form.bytes.len())
                .filter(|whole_length| *whole_length > length)
                .min()?;
            Some(Unfinished { length, whole_length })
        })
    }
}

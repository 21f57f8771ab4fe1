//! What a search looks through, and what counts as a match.
//!
//! A session matches if each word of the query occurs somewhere in its texts, in any letter case.
//! No character has a special meaning.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::summary::Summary;
use crate::talk::TalkEvent;
use crate::task::{Cause, Wait};

const MAX_QUERY_BYTES: usize = 1000;
/// Of one field of one session. More is not searched.
const MAX_FIELD_BYTES: usize = 256 << 10;
/// More of them would narrow a search no further.
const MAX_TRIGRAMS: usize = 32;
/// In characters, before a match and from its start on.
const CONTEXT_BEFORE: usize = 30;
const CONTEXT_AFTER: usize = 70;

/// The order is that of a [`Document`]'s lines, which are stored.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    VariantArray,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    Title,
    WorkUnit,
    Request,
    Answer,
    Reason,
    Question,
    Message,
    Path,
}

/// A match with the words around it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    pub field: Field,
    pub text: String,
}

/// A session's texts: a line for each [`Field`], with a tab after each text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document(pub String);

impl Document {
    /// `talk` and `paths` must come from the record, where they are masked.
    pub fn of(
        summary: &Summary,
        talk: impl IntoIterator<Item = TalkEvent>,
        paths: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut texts = vec![
            (Field::Title, summary.task.title.clone()),
            (Field::WorkUnit, summary.work_unit.clone()),
            (Field::Request, summary.request.clone()),
        ];
        if let (Some(result), Some(_)) = (&summary.result, &summary.seal) {
            texts.push((Field::Answer, result.answer.clone()));
            texts.push((Field::Reason, result.ending.reason.clone()));
            if let Some(Wait::Answer { question }) = &result.awaits {
                texts.push((Field::Question, Some(question.clone())));
            }
            if let Some(wake) = &summary.task.wake
                && matches!(wake.cause, Cause::Answer | Cause::Message)
            {
                texts.push((Field::Message, Some(wake.text.clone())));
            }
        }
        for event in talk {
            match event {
                TalkEvent::Question { text, .. } => texts.push((Field::Question, Some(text))),
                TalkEvent::Message(message) => texts.push((Field::Message, Some(message.text))),
                _ => {}
            }
        }

        let given = texts.into_iter().filter_map(|(field, text)| Some((field, text?)));
        Self::new(given.chain(paths.into_iter().map(|path| (Field::Path, path))))
    }

    fn new(texts: impl IntoIterator<Item = (Field, String)>) -> Self {
        let mut lines = vec![String::new(); Field::VARIANTS.len()];
        for (field, text) in texts {
            let line = &mut lines[field as usize];
            if line.len() < MAX_FIELD_BYTES {
                *line += &words_of(&text).collect::<Vec<_>>().join(" ");
                line.push('\t');
            }
        }
        Self(lines.join("\n"))
    }

    /// What an index of trigrams must be given.
    pub fn folded(&self) -> String {
        fold(&self.0)
    }
}

/// The words to look for, in lower case.
#[derive(Clone, Debug)]
pub struct Query(Vec<String>);

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_QUERY_BYTES {
            return Err(format!("a search may have {MAX_QUERY_BYTES} bytes; give fewer words"));
        }
        let words: Vec<String> = words_of(text).map(fold).collect();
        if words.is_empty() {
            return Err("the text to search for is empty".into());
        }
        Ok(Self(words))
    }

    /// Runs of three characters that every match has. Words that are shorter have none.
    pub fn trigrams(&self) -> BTreeSet<String> {
        let mut trigrams = BTreeSet::new();
        for word in &self.0 {
            let characters: Vec<char> = word.chars().collect();
            let share = MAX_TRIGRAMS.div_ceil(self.0.len());
            // From its end, which in a path or an id is what tells it from others.
            trigrams.extend(characters.windows(3).rev().take(share).map(String::from_iter));
        }
        trigrams
    }

    /// `document` is the text of a [`Document`].
    pub fn matches(&self, document: &str) -> bool {
        let folded = fold(document);
        self.0.iter().all(|word| folded.contains(word))
    }

    /// Of each field that has any of the words, the first text with the most of them.
    pub fn excerpts(&self, document: &str) -> Vec<Excerpt> {
        let mut excerpts: Vec<Excerpt> = Vec::new();
        for (&field, line) in Field::VARIANTS.iter().zip(document.split('\n')) {
            let best = line.rsplit('\t').max_by_key(|text| self.places_in(text).len());
            if let Some(text) = best.and_then(|text| self.in_context(text))
                && excerpts.iter().all(|earlier| earlier.text != text)
            {
                excerpts.push(Excerpt { field, text });
            }
        }
        excerpts
    }

    /// Where each word first is, and how long it is, in characters.
    fn places_in(&self, text: &str) -> Vec<(usize, usize)> {
        let folded = fold(text);
        let place = |word: &String| {
            let at = folded.find(word)?;
            Some((folded[..at].chars().count(), word.chars().count()))
        };
        self.0.iter().filter_map(place).collect()
    }

    /// Around the longest word, which says the most.
    fn in_context(&self, text: &str) -> Option<String> {
        let (at, length) = self.places_in(text).into_iter().rev().max_by_key(|place| place.1)?;
        let characters: Vec<char> = text.chars().collect();

        let width = CONTEXT_BEFORE + CONTEXT_AFTER.max(length);
        let end = characters.len().min(at.saturating_sub(CONTEXT_BEFORE) + width);
        let start = end.saturating_sub(width);

        let before = if start > 0 { "…" } else { "" };
        let after = if end < characters.len() { "…" } else { "" };
        Some(format!("{before}{}{after}", String::from_iter(&characters[start..end])))
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())
}

/// One character for each, so that a place in the result is a place in `text`.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }

    let lower = |c: char| match c {
        _ if c.is_ascii() => c.to_ascii_lowercase(),
        // These have a capital in common with another letter.
        'ς' => 'σ',
        'ı' => 'i',
        _ => c.to_lowercase().next().unwrap_or(c),
    };
    text.chars().map(lower).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn document(texts: &[(Field, &str)]) -> String {
        Document::new(texts.iter().map(|(field, text)| (*field, text.to_string()))).0
    }

    #[test]
    fn every_word_must_occur_in_any_case_and_any_field() {
        let document = document(&[
            (Field::Request, "Mend the\r\nΟΔΟΣ \"sign\" AND 修复"),
            (Field::Path, "README"),
            (Field::Path, "src/main.rs"),
        ]);
        for (text, is_found) in [
            ("MAIN.r mend", true),
            ("οδος", true),
            ("\"sign\" and", true),
            ("修复", true),
            ("mend missing", false),
            ("readmesrc", false),
            ("request", false),
        ] {
            assert_eq!(Query::parse(text).unwrap().matches(&document), is_found, "{text}");
        }

        let excerpts = Query::parse("main").unwrap().excerpts(&document);
        assert_eq!(excerpts, [Excerpt { field: Field::Path, text: "src/main.rs".into() }]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_word_is_found_and_shown_wherever_it_is(
            before in "\\PC{0,150}",
            word in "[^\\s\\pC]{1,90}",
            after in "\\PC{0,150}",
        ) {
            let document = document(&[(Field::Answer, &format!("{before}{word}{after}"))]);
            let query = Query::parse(&word).unwrap();

            prop_assert!(query.matches(&document));
            prop_assert!(query.trigrams().iter().all(|run| fold(&document).contains(run)));
            prop_assert!(query.matches(&query.excerpts(&document)[0].text));
        }
    }
}

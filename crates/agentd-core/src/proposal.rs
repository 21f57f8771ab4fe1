//! What a session says of its work, for a commit and a pull request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mask::Masker;
use crate::text::shorten;

/// Where a command writes its proposal. At the top of `runa/`, so that no link can stand on the way.
pub const PROPOSAL_FILE: &str = "summary.md";

/// Both fit into a pull request on every forge.
const MAX_TITLE_CHARACTERS: usize = 200;
const MAX_SUMMARY_CHARACTERS: usize = 16_000;

/// A session's title and summary of its work, masked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// One line.
    pub title: Option<String>,
    /// It may be empty if there is a title.
    pub summary: String,
}

impl Proposal {
    /// `None` if both are blank.
    pub fn new(title: &str, summary: &str, masker: &Masker) -> Option<Self> {
        let title = tidy(title, masker).split_whitespace().collect::<Vec<_>>().join(" ");
        // Joining the words may have put a value together.
        let title = shorten(&masker.text(&title), MAX_TITLE_CHARACTERS).into_owned();
        let summary = shorten(&tidy(summary, masker), MAX_SUMMARY_CHARACTERS).into_owned();

        let title = (!title.is_empty()).then_some(title);
        (title.is_some() || !summary.is_empty()).then_some(Self { title, summary })
    }

    /// Reads a file in the form of a commit message.
    pub fn parse(file: &[u8], masker: &Masker) -> Option<Self> {
        let text = tidy(&String::from_utf8_lossy(file), masker);
        let (title, summary) = text.split_once('\n').unwrap_or((&text, ""));
        Self::new(title.trim_start().strip_prefix("# ").unwrap_or(title), summary, masker)
    }

    /// `own`, with what it lacks taken from an earlier session's that has not gone out.
    pub fn completed(own: Option<Self>, earlier: Option<Self>) -> Option<Self> {
        let Some(own) = own else { return earlier };
        Some(Self { title: own.title.or_else(|| earlier?.title), ..own })
    }
}

/// Without control characters, and without blank lines at either end. It masks twice, because
/// tidying can both break a value up and put one together.
fn tidy(text: &str, masker: &Masker) -> String {
    let mut text = masker.text(text).replace("\r\n", "\n").replace('\r', "\n");
    text.retain(|c| matches!(c, '\n' | '\t') || !(c.is_control() || c == '\u{feff}'));

    let lines = text.trim_end().lines().skip_while(|line| line.trim().is_empty());
    masker.text(&lines.collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::{NamedSecret, Secret};

    fn parse(file: &[u8]) -> Option<Proposal> {
        let value = Secret::new("hunter2-hunter2".into()).unwrap();
        Proposal::parse(file, &Masker::new(&[NamedSecret { name: "KEY".parse().unwrap(), value }]))
    }

    fn proposal(title: Option<&str>, summary: &str) -> Option<Proposal> {
        Some(Proposal { title: title.map(Into::into), summary: summary.into() })
    }

    #[test]
    fn the_first_line_is_the_title_however_the_file_was_written() {
        let expected = proposal(Some("Add a flag"), "    code\n\nWhy.");
        assert_eq!(parse(b"Add a flag\n    code\n\nWhy."), expected);
        assert_eq!(
            parse(b"\xef\xbb\xbf\r\n \r\n# Add  a\0 flag \r\n\r\n    code\r\n\r\nWhy.\r\n"),
            expected
        );
        assert_eq!(parse(b"#7 is \xff\n"), proposal(Some("#7 is \u{fffd}"), ""));
        assert_eq!(parse(b"\xef\xbb\xbf \n\n"), None);
    }

    #[test]
    fn no_value_comes_of_tidying_or_is_cut_in_half() {
        assert_eq!(parse(b"hunter2-\0hunter2"), proposal(Some("[masked:KEY]"), ""));

        let long = format!("{} hunter2-hunter2\n{}", "a".repeat(190), "b".repeat(20_000));
        let Proposal { title, summary } = parse(long.as_bytes()).unwrap();
        assert!(title.unwrap().ends_with("a [masked:…"));
        assert_eq!(summary.chars().count(), MAX_SUMMARY_CHARACTERS);
    }

    #[test]
    fn an_earlier_proposal_fills_only_the_gaps() {
        let after_earlier = |own| Proposal::completed(own, proposal(Some("Old"), "old"));
        assert_eq!(after_earlier(None), proposal(Some("Old"), "old"));
        assert_eq!(after_earlier(proposal(None, "new")), proposal(Some("Old"), "new"));
        assert_eq!(after_earlier(proposal(Some("New"), "")), proposal(Some("New"), ""));
    }
}

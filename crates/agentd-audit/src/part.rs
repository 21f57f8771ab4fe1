//! The parts of a record that can be checked without reading the rest.

use std::path::Path;

use crate::record::LINKS;

#[derive(Clone, Copy)]
pub enum Part {
    Whole,
    Output,
    Events,
    Patches,
    Transcript,
}

impl Part {
    /// Whether `path`, from the record's folder, is one of the part's files or a folder above one.
    pub(crate) fn includes(self, path: &Path) -> bool {
        let files: &[&str] = match self {
            Self::Whole => return true,
            Self::Output => &["agentd/output.log", "agentd/output.streams"],
            Self::Events => &["agentd/events.jsonl"],
            Self::Patches => &["agentd/changes.patch", "agentd/changes.other.patch"],
            Self::Transcript => &["runa/agent-transcript.jsonl"],
        };
        // Any of them may be a link, and then its digest is in that list.
        files.iter().chain([&LINKS]).any(|file| Path::new(file).starts_with(path))
    }
}

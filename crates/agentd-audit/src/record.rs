//! One session's record: where its parts are, and what is read and written before its seal.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use agentd_core::agent::{CONCLUSION_FILE, Conclusion, TRANSCRIPT_FILE};
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::summary::{LeftOut, PROPOSAL_FILE, Proposal, Summary};
use agentd_core::units::Timestamp;
use agentd_host::{file, tree};
use agentd_protocol::api::Conversation;
use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::runa::{self, Scrubbed};
use crate::{summary_v1, sums, transcript};

pub const SUMMARY: &str = "agentd/session.json";
pub const SIGNATURE: &str = "agentd/session.json.sig";
pub const SUMS: &str = "agentd/SHA256SUMS";
pub const LINKS: &str = "agentd/LINKS";
const MAX_PROPOSAL_BYTES: u64 = 256 << 10;
const EVENTS: &str = "events.jsonl";

const MAX_SUMMARY_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Record(PathBuf);

impl Record {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn runa(&self) -> PathBuf {
        self.0.join("runa")
    }

    pub fn input(&self) -> PathBuf {
        self.own("input")
    }

    pub fn patch(&self) -> PathBuf {
        self.own("changes.patch")
    }

    pub fn other_patch(&self) -> PathBuf {
        self.own("changes.other.patch")
    }

    pub fn bundle(&self) -> PathBuf {
        self.own("changes.bundle")
    }

    pub fn child_bundles(&self) -> PathBuf {
        self.own("children")
    }

    /// The session's work as it was when it spawned `child`.
    pub fn child_bundle(&self, child: SessionId) -> PathBuf {
        self.child_bundles().join(format!("{child}.bundle"))
    }

    /// A file that agentd writes, and the session cannot.
    pub(crate) fn own(&self, name: &str) -> PathBuf {
        self.0.join("agentd").join(name)
    }

    pub fn is_open(&self) -> bool {
        self.0.join(SUMMARY).exists()
    }

    /// Creates what is missing of the record, with the files of the folder `inputs`.
    pub fn open(&self, summary: &Summary, inputs: &Path) -> Result<()> {
        let create = || {
            fs::create_dir_all(self.runa())?;
            fs::create_dir_all(self.input())?;
            if inputs.exists() {
                tree::copy_into(inputs, &self.input())?;
            }
            self.update(summary)
        };
        create().with_context(|| format!("cannot write the record {}", self.0.display()))
    }

    /// Rewrites the summary of a record that is not sealed.
    pub fn update(&self, summary: &Summary) -> io::Result<()> {
        file::replace(&self.0.join(SUMMARY), &summary_v1::to_json(summary))
    }

    pub fn summary(&self) -> Result<Summary> {
        Ok(summary_v1::parse(&self.read(SUMMARY)?)?)
    }

    /// The SHA-256 of `session.json`, which covers the record and every seal before it.
    pub fn seal_digest(&self) -> io::Result<String> {
        Ok(sums::digest(&self.read(SUMMARY)?))
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        file::read_at_most(file::open_regular(&self.0.join(name))?, MAX_SUMMARY_BYTES)
    }

    /// Those of the two that there are.
    pub fn patches(&self) -> io::Result<Vec<File>> {
        let mut patches = Vec::new();
        for path in [self.patch(), self.other_patch()] {
            patches.extend(file::optional(File::open(path))?);
        }
        Ok(patches)
    }

    /// The lines of `events.jsonl` that are an `Event`.
    pub fn logged<Event: DeserializeOwned>(&self) -> impl Iterator<Item = Event> + use<Event> {
        self.try_logged().into_iter().flatten()
    }

    /// The same, for a caller that must not take a file that cannot be opened for an empty one.
    pub fn try_logged<Event: DeserializeOwned>(
        &self,
    ) -> io::Result<impl Iterator<Item = Event> + use<Event>> {
        let file = file::optional(File::open(self.own(EVENTS)))?;
        let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
        Ok(lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok()))
    }

    /// Appends a line to `events.jsonl`. `event` is a JSON object.
    pub fn log(&self, timestamp: Timestamp, event: impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<Event> {
            timestamp: Timestamp,
            #[serde(flatten)]
            event: Event,
        }
        let mut line = serde_json::to_vec(&Line { timestamp, event })?;
        line.push(b'\n');

        let mut events = File::options().create(true).append(true).open(self.own(EVENTS))?;
        append_whole(&mut events, &line)
    }

    /// What the built-in agent concluded. The session could have written anything there.
    pub fn conclusion(&self, id: SessionId) -> Option<Conclusion> {
        let json = self.read(&format!("runa/{CONCLUSION_FILE}")).ok()?;
        let conclusion: Conclusion = serde_json::from_slice(&json).ok()?;
        (conclusion.session_id == id).then_some(conclusion)
    }

    /// What a command has written of its work. Call this after [`Self::scrub_runa`], so that
    /// cutting a long file short cannot leave half of a credential.
    pub fn proposal(&self, masker: &Masker) -> Option<Proposal> {
        let file = file::open_regular(&self.runa().join(PROPOSAL_FILE)).ok()?;
        let mut start = Vec::new();
        file.take(MAX_PROPOSAL_BYTES).read_to_end(&mut start).ok()?;
        Proposal::parse(&start, masker)
    }

    /// A page of the built-in agent's transcript, after its first `from` lines.
    pub fn conversation(&self, from: u64, masker: &Masker) -> io::Result<Conversation> {
        transcript::read_page(&self.runa().join(TRANSCRIPT_FILE), from, masker)
    }

    /// Makes `runa/` fit to seal. Call this only once every process of the session is gone.
    ///
    /// It can be repeated. `note_left_out` hears of each omission before it is deleted, so that a
    /// repeat does not forget any.
    pub fn scrub_runa(
        &self,
        masker: &Masker,
        limit: u64,
        note_left_out: impl FnMut(&LeftOut) -> io::Result<()>,
    ) -> io::Result<Scrubbed> {
        runa::scrub(&self.runa(), &self.own(""), masker, limit, note_left_out)
    }
}

/// Appends all of `lines` or, as on a full disk, none.
pub fn append_whole(file: &mut File, lines: &[u8]) -> io::Result<()> {
    let length_before = file.metadata()?.len();
    let written = file.write_all(lines);
    if written.is_err() {
        let _ = file.set_len(length_before);
    }
    written
}

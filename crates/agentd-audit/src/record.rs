//! Where a record's parts are, and the writes before its seal.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::{SCHEMA_VERSION, Summary};
use agentd_core::units::{Timestamp, show_size};
use agentd_host::{file, tree};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const SUMMARY: &str = "agentd/session.json";
pub const SIGNATURE: &str = "agentd/session.json.sig";
pub const SUMS: &str = "agentd/SHA256SUMS";
pub const LINKS: &str = "agentd/LINKS";
const EVENTS: &str = "events.jsonl";

const MAX_SUMMARY_BYTES: u64 = 16 << 20;

/// With less than this free, not even a short session could be sealed.
const LEAST_FREE_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub struct AuditRoot(pub(crate) PathBuf);

#[derive(Clone)]
pub struct Record(pub(crate) PathBuf);

impl AuditRoot {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<()> {
        let created =
            file::create_private_folder(&self.0).and_then(|()| file::set_mode(&self.0, 0o700));
        created.with_context(|| {
            format!("cannot make {} a private folder; check audit_root", self.0.display())
        })
    }

    pub fn record(&self, profile: &ProfileName, id: SessionId) -> Record {
        Record(self.0.join(profile.as_str()).join(id.to_string()))
    }

    pub fn check_space(&self) -> Result<()> {
        let free = file::free_bytes(&self.0)
            .with_context(|| format!("cannot use the audit root {}", self.0.display()))?;
        ensure!(
            free >= LEAST_FREE_BYTES,
            "the disk of the audit root {} is full ({} free); free some space, for instance with \
             agentd audit prune",
            self.0.display(),
            show_size(free)
        );
        Ok(())
    }

    /// Every folder that is named like a record, whoever wrote it.
    pub fn folders(&self) -> io::Result<Vec<(ProfileName, SessionId)>> {
        fn named<T: std::str::FromStr>(
            folder: &Path,
        ) -> io::Result<impl Iterator<Item = T> + use<T>> {
            let folders = fs::read_dir(folder)?
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            Ok(folders.filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
        }
        let mut folders = Vec::new();
        for profile in named::<ProfileName>(&self.0)? {
            let ids = named(&self.0.join(profile.as_str())).into_iter().flatten();
            folders.extend(ids.map(|id| (profile.clone(), id)));
        }
        Ok(folders)
    }

    /// The summaries of the records that agentd wrote. Other programs' have other fields.
    pub fn summaries(&self) -> io::Result<Vec<Summary>> {
        use rayon::prelude::*;
        let read = |(profile, id): (ProfileName, SessionId)| {
            self.record(&profile, id)
                .summary()
                .ok()
                .filter(|summary| summary.session_id == id && summary.profile == profile)
        };
        Ok(self.folders()?.into_par_iter().filter_map(read).collect())
    }
}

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
        file::replace(&self.0.join(SUMMARY), &to_json(summary))
    }

    pub fn summary(&self) -> Result<Summary> {
        parse(&self.read(SUMMARY)?)
    }

    /// The SHA-256 of `session.json`, which covers the record and every seal before it.
    pub fn seal_digest(&self) -> io::Result<String> {
        Ok(crate::sums::digest(&self.read(SUMMARY)?))
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        file::read_at_most(file::open_regular(&self.0.join(name))?, MAX_SUMMARY_BYTES)
    }

    /// Those of the two that there are.
    pub fn patches(&self) -> io::Result<Vec<File>> {
        let opened =
            [self.patch(), self.other_patch()].map(|path| file::optional(File::open(path)));
        opened.into_iter().filter_map(Result::transpose).collect()
    }

    /// The lines of `events.jsonl` that are an `Event`.
    pub fn logged<Event: DeserializeOwned>(&self) -> impl Iterator<Item = Event> + use<Event> {
        let lines = File::open(self.own(EVENTS))
            .into_iter()
            .flat_map(|file| BufReader::new(file).split(b'\n'));
        lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok())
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
        let whole_lines = events.metadata()?.len();
        events.write_all(&line).inspect_err(|_| drop(events.set_len(whole_lines)))
    }
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = serde_json::to_vec_pretty(value).expect("records are plain data");
    json.push(b'\n');
    json
}

pub fn parse(json: &[u8]) -> Result<Summary> {
    let summary: Summary = serde_json::from_slice(json)?;
    ensure!(
        summary.schema_version == SCHEMA_VERSION,
        "it has schema version {}; upgrade agentd",
        summary.schema_version
    );
    Ok(summary)
}

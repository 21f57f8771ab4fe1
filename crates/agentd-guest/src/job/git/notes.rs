//! When the notes are made, and where they go.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentd_core::container;
use agentd_core::repo::session_git::{self, FAILURE_FILE, IGNORE_FILE};
use agentd_host::{file, tree};
use agentd_protocol::link::Job;
use anyhow::{Context, Result};

use super::image_git::Git;
use super::read::read_as_git;
use crate::job::shortage::OomScore;

/// The rules are noted all along, because a container can vanish at any time.
const PERIOD: Duration = Duration::from_secs(1);
/// Init does nothing else while git runs, and the daemon takes it for stuck after 20 s.
const TIME_AT_THE_END: Duration = Duration::from_secs(15);

pub struct GitNotes {
    oom_score: Rc<OomScore>,
    /// `None` once the last notes are made.
    due: Option<Instant>,
    /// The config that git was last asked about, and the file of rules that it named.
    asked: Option<(String, PathBuf)>,
    noted_rules: Vec<u8>,
}

impl GitNotes {
    pub fn new(oom_score: Rc<OomScore>) -> Self {
        Self { oom_score, due: Some(Instant::now() + PERIOD), asked: None, noted_rules: Vec::new() }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn refresh_if_due(&mut self, job: &Job) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            self.refresh(job);
        }
    }

    pub fn refresh(&mut self, job: &Job) {
        // Only a failure of the last try counts.
        let _ = self.note_rules(&self.git(job, PERIOD));
        self.due = Some(Instant::now() + PERIOD);
    }

    /// Makes the last notes, unless that has been done. It may leave new processes.
    pub fn finish(&mut self, job: &Job) {
        if self.due.take().is_none() {
            return;
        }
        // A file that the config includes may have changed.
        self.asked = None;

        let git = self.git(job, TIME_AT_THE_END);
        let rules = self.note_rules(&git).context("the session's ignore rules are not known");
        let worktrees = snapshot_outer_worktrees(&git);

        if let Err(error) = rules.and(worktrees) {
            // On a full disk the file stays empty, and still says enough.
            let path = Path::new(container::LINK).join(FAILURE_FILE);
            let _ = tree::remove(&path).and_then(|()| fs::write(path, format!("{error:#}")));
        }
    }

    fn git<'a>(&self, job: &'a Job, time: Duration) -> Git<'a> {
        Git { job, oom_score: Rc::clone(&self.oom_score), deadline: Instant::now() + time }
    }

    fn note_rules(&mut self, git: &Git) -> Result<()> {
        let config = git.config();
        let path = match &self.asked {
            Some((asked, path)) if *asked == config => path.clone(),
            _ => git.file_of_rules(&config)?,
        };
        let rules = read_as_git(&path)?;
        self.asked = Some((config, path));

        if rules != self.noted_rules {
            file::replace(&Path::new(container::LINK).join(IGNORE_FILE), &rules)?;
            self.noted_rules = rules;
        }
        Ok(())
    }
}

/// Their files go with the container, but their objects are in the clone.
fn snapshot_outer_worktrees(git: &Git) -> Result<()> {
    let profile = &git.job.user.name;
    let listing = fs::read_dir(container::repo(profile).join(".git/worktrees"));

    for entry in listing.into_iter().flatten().flatten() {
        let gitdir = read_as_git(&entry.path().join("gitdir"))?;
        let name = PathBuf::from(entry.file_name());
        let folder =
            session_git::worktree_folder(profile, &name, &String::from_utf8_lossy(&gitdir));

        if session_git::in_clone(profile, &folder).is_none() && folder.join(".git").is_file() {
            git.snapshot(&folder, &entry.path())
                .with_context(|| format!("the worktree {} could not be saved", folder.display()))?;
        }
    }
    Ok(())
}

//! Runs the image's git, and knows where that takes its settings from.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentd_core::container;
use agentd_core::repo::session_git::SNAPSHOT_FILE;
use agentd_host::file;
use agentd_protocol::link::Job;
use anyhow::{Context, Result, bail, ensure};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::read::read_as_git;
use crate::job::command::session_command;
use crate::job::shortage::OomScore;

/// The image's git, run as the session would run it.
pub struct Git<'a> {
    pub job: &'a Job,
    pub oom_score: Rc<OomScore>,
    pub deadline: Instant,
}

impl Git<'_> {
    fn variable(&self, name: &str) -> Option<PathBuf> {
        self.job.env.get(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    fn settings_folder(&self) -> PathBuf {
        let usual = container::home(&self.job.user.name).join(".config");
        self.variable("XDG_CONFIG_HOME").unwrap_or(usual).join("git")
    }

    /// The text of every place that git takes settings from, in lower case.
    pub fn config(&self) -> String {
        let name = &self.job.user.name;
        let usual = [
            "/etc/gitconfig".into(),
            "/usr/local/etc/gitconfig".into(),
            self.settings_folder().join("config"),
            container::home(name).join(".gitconfig"),
            container::repo(name).join(".git/config"),
            container::repo(name).join(".git/config.worktree"),
        ];
        let named = ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"].map(|name| self.variable(name));

        let mut text = Vec::new();
        for path in usual.into_iter().chain(named.into_iter().flatten()) {
            text.extend(read_as_git(&path).unwrap_or_default());
        }
        for (_, value) in self.job.env.iter().filter(|(name, _)| name.starts_with("GIT_CONFIG")) {
            text.extend(value.bytes());
        }
        String::from_utf8_lossy(&text).to_lowercase()
    }

    pub fn file_of_rules(&self, config: &str) -> Result<PathBuf> {
        let usual = self.settings_folder().join("ignore");
        // Most sessions end here, with no process started.
        if !config.contains("excludesfile") && !config.contains("include") {
            return Ok(usual);
        }

        match self.output(self.command(&["config", "--path", "core.excludesFile"])) {
            Ok(Some(path)) => Ok(container::repo(&self.job.user.name).join(path)),
            Ok(None) => Ok(usual),
            Err(error) if is_not_installed(&error) => Ok(usual),
            Err(error) => Err(error),
        }
    }

    /// Commits all files of the worktree at `folder`, and moves none of its refs.
    pub fn snapshot(&self, folder: &Path, git_dir: &Path) -> Result<()> {
        // A link keeps the index's time, by which git knows whose file times it cannot trust.
        let index = git_dir.join("agentd-index");
        file::optional(fs::hard_link(git_dir.join("index"), &index))?;

        let ask = |words: &[&str]| {
            let mut command = self.command(words);
            command.current_dir(folder).env("GIT_INDEX_FILE", &index);
            for role in ["AUTHOR", "COMMITTER"] {
                command.env(format!("GIT_{role}_NAME"), "agentd");
                command.env(format!("GIT_{role}_EMAIL"), "agentd@agentd.invalid");
            }
            self.output(command)
        };
        let run = |words: &[&str]| ask(words)?.with_context(|| format!("git {} failed", words[0]));

        run(&["add", "--all"])?;
        let tree = run(&["write-tree"])?;
        let head = ask(&["rev-parse", "-q", "--verify", "HEAD"])?;
        let committed_tree = ask(&["rev-parse", "-q", "--verify", "HEAD^{tree}"])?;

        let commit = match head {
            Some(head) if committed_tree.as_ref() == Some(&tree) => head,
            head => {
                let message = "Save what the session had not committed in this worktree";
                let mut words = vec!["commit-tree", "--no-gpg-sign", "-m", message, &tree];
                words.extend(head.iter().flat_map(|head| ["-p", head]));
                run(&words)?
            }
        };
        Ok(file::replace(&git_dir.join(SNAPSHOT_FILE), commit.as_bytes())?)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = session_command(self.job, &["git".to_owned()]);
        command.args(words).stdin(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// What git prints, or `None` for the exit code 1, by which it says that it found nothing.
    fn output(&self, mut command: Command) -> Result<Option<String>> {
        // Not a pipe, which a child of git's could hold open for ever.
        let mut output = File::from(memfd_create("git-output", MFdFlags::MFD_CLOEXEC)?);
        let mut child = self.oom_score.spawn(command.stdout(output.try_clone()?))?;

        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if Instant::now() > self.deadline {
                child.kill()?;
                bail!("git took too long");
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        if status.code() == Some(1) {
            return Ok(None);
        }
        ensure!(status.success(), "git ended with {status}");

        output.rewind()?;
        let printed = String::from_utf8(file::read_at_most(output, 4096)?)?;
        Ok(Some(printed.trim_end_matches('\n').to_owned()))
    }
}

fn is_not_installed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::NotFound)
}

//! Notes what the save needs of the session's git, and cannot see from outside the container:
//! the ignore rules in its home, and worktrees that are not in the clone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentd_core::container;
use agentd_core::repo::session_git::{
    self, FAILURE_FILE, IGNORE_FILE, MAX_RULES_BYTES, SNAPSHOT_FILE,
};
use agentd_host::{file, tree};
use agentd_protocol::link::Job;
use anyhow::{Context, Result, bail, ensure};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::processes;
use crate::shortage::OomScore;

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

    pub fn is_finished(&self) -> bool {
        self.due.is_none()
    }

    pub fn refresh_if_due(&mut self, job: &Job) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            // Only a failure of the last try counts.
            let _ = self.note_rules(&self.git(job, PERIOD));
            self.due = Some(Instant::now() + PERIOD);
        }
    }

    /// Call this once, when the session's processes are gone. It may leave new ones.
    pub fn finish(&mut self, job: &Job) {
        // A file that the config includes may have changed.
        (self.due, self.asked) = (None, None);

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
        let rules = read(&path)?;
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
        let gitdir = read(&entry.path().join("gitdir"))?;
        let name = PathBuf::from(entry.file_name());
        let folder =
            session_git::worktree_folder(profile, &name, &String::from_utf8_lossy(&gitdir));

        if session_git::in_clone(profile, &folder).is_none() && folder.join(".git").is_file() {
            let saved = git.snapshot(&folder, &entry.path());
            saved
                .with_context(|| format!("the worktree {} could not be saved", folder.display()))?;
        }
    }
    Ok(())
}

/// The image's git, run as the session would run it.
struct Git<'a> {
    job: &'a Job,
    oom_score: Rc<OomScore>,
    deadline: Instant,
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
    fn config(&self) -> String {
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
            text.extend(read(&path).unwrap_or_default());
        }
        for (_, value) in self.job.env.iter().filter(|(name, _)| name.starts_with("GIT_CONFIG")) {
            text.extend(value.bytes());
        }
        String::from_utf8_lossy(&text).to_lowercase()
    }

    fn file_of_rules(&self, config: &str) -> Result<PathBuf> {
        let usual = self.settings_folder().join("ignore");
        // Most sessions end here, with no process started.
        if !config.contains("excludesfile") && !config.contains("include") {
            return Ok(usual);
        }

        match self.answer(self.command(&["config", "--path", "core.excludesFile"])) {
            Ok(Some(path)) => Ok(container::repo(&self.job.user.name).join(path)),
            Ok(None) => Ok(usual),
            Err(error) if is_not_installed(&error) => Ok(usual),
            Err(error) => Err(error),
        }
    }

    /// Commits all files of the worktree at `folder`, and moves none of its refs.
    fn snapshot(&self, folder: &Path, git_dir: &Path) -> Result<()> {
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
            self.answer(command)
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
        let mut command = processes::command(self.job, &["git".to_owned()]);
        command.args(words).stdin(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// What git prints, or `None` for the exit code 1, by which it says that it found nothing.
    fn answer(&self, mut command: Command) -> Result<Option<String>> {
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

/// What git would get from the file: nothing, if it is missing, closed or not a regular one.
fn read(path: &Path) -> Result<Vec<u8>> {
    let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
        return Ok(Vec::new());
    };
    ensure!(metadata.len() <= MAX_RULES_BYTES, "{} is too large", path.display());

    let file = match File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(Vec::new()),
        opened => opened?,
    };
    // Files under /proc have no length, so a link to one of init's own gives nothing.
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! Running git.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use agentd_core::units::LONGEST;
use agentd_host::child::{self, Child};
use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::Resource;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::shortage::Shortage;
use crate::stderr;

/// Variables that would point git at another repository, or make it write a token into a trace.
const MISLEADING_VARIABLES: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_CURL_VERBOSE",
    "GIT_TRACE",
];

/// A bounded git that has no input is held back by this. See [`Git::bounded`].
const GATE: &str = "GIT_CONFIG_GLOBAL";
const MEMORY_LIMIT_BYTES: u64 = 4 << 30;

pub struct Git {
    command: Command,
    /// How many there are. They travel in variables: on a command line they would be public, and
    /// `git clone` would save them.
    settings: usize,
    input: Option<Box<dyn AsyncRead + Send + Unpin>>,
    limits: Vec<(Resource, u64)>,
    secret_file: Option<File>,
    idle_timeout: Duration,
    allowed_exit: Option<i32>,
}

impl Git {
    fn new(command: Command) -> Self {
        Self {
            command,
            limits: Vec::new(),
            settings: 0,
            input: None,
            secret_file: None,
            idle_timeout: LONGEST,
            allowed_exit: None,
        }
    }

    /// With the user's own settings, for ssh, proxies and certificates.
    pub fn as_user() -> Self {
        let mut git = Self::new(child::command("git"));
        for (name, _) in std::env::vars_os() {
            if is_misleading(&name) {
                git.command.env_remove(name);
            }
        }

        // Ours follow those that the user's variables hold.
        let inherited = std::env::var("GIT_CONFIG_COUNT").unwrap_or_default();
        git.settings = inherited.parse().unwrap_or(0);

        git.env("LC_ALL", "C")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ASKPASS", "")
            .env("SSH_ASKPASS_REQUIRE", "never")
    }

    /// With no settings but those of `git_dir`, so that the result is the same on every machine.
    pub fn isolated(git_dir: &Path) -> Self {
        Self::new(child::command("git")).isolate(git_dir)
    }

    /// Like [`Self::isolated`], for input that a session chose: its memory, its time and the size
    /// of any file that it writes are limited. It may run on for a while if the daemon is killed.
    pub fn bounded(git_dir: &Path, file_bytes: u64, time: Duration) -> Self {
        let program = which::which("git").unwrap_or_else(|_| "git".into());
        let limits = vec![
            (Resource::RLIMIT_DATA, MEMORY_LIMIT_BYTES),
            (Resource::RLIMIT_FSIZE, file_bytes),
            (Resource::RLIMIT_CPU, time.as_secs()),
            (Resource::RLIMIT_CORE, 0),
        ];
        let git = Self { limits, ..Self::new(child::quick_command(&program)) }.isolate(git_dir);
        // The limits are set just after the start. Until then git waits: for its input, or else for
        // the end of this empty config file.
        git.input("").env(GATE, "/dev/stdin")
    }

    fn isolate(mut self, git_dir: &Path) -> Self {
        self.command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        self.in_folder("/".as_ref())
            .env("GIT_DIR", git_dir)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .setting("core.fsync", "none")
    }

    /// For a commit of our own. The repository's config names the profile's `author`, which wins.
    pub fn by_agentd(self) -> Self {
        self.setting("user.name", "agentd").setting("user.email", "agentd@agentd.invalid")
    }

    pub fn in_tree(self, tree: &Path) -> Self {
        self.in_folder(tree).env("GIT_WORK_TREE", tree)
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn setting(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let index = self.settings;
        self.settings += 1;
        self.env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value)
            .env("GIT_CONFIG_COUNT", (index + 1).to_string())
    }

    /// Makes a file that exists only in memory and while git runs, and gives its path. A secret
    /// cannot be in a variable, because git-lfs copies git's variables into its logs.
    pub fn secret_file(&mut self, content: &str) -> io::Result<String> {
        let mut file = File::from(memfd_create("git-secret", MFdFlags::MFD_CLOEXEC)?);
        file.write_all(content.as_bytes())?;

        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        self.secret_file = Some(file);
        Ok(path)
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.command.args(words.into_iter().map(Into::into));
        self
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input_from(std::io::Cursor::new(bytes.into()))
    }

    pub fn input_from(mut self, source: impl AsyncRead + Send + Unpin + 'static) -> Self {
        self.command.stdin(Stdio::piped());
        if self.input.is_some() {
            // From here on the input holds git back, and must not be taken for a config file.
            self.command.env_remove(GATE);
        }
        self.input = Some(Box::new(source));
        self
    }

    /// Gives up if git reports no progress for this long.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// An exit code that means "found nothing".
    pub fn allow_exit(self, code: i32) -> Self {
        Self { allowed_exit: Some(code), ..self }
    }

    /// Hands stdout to `sink` as it comes, and returns the end of stderr.
    pub async fn stream(mut self, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<String> {
        let _kept_open = self.secret_file.take();
        let mut child = Child::spawn(&mut self.command).map_err(cannot_run)?;
        for (resource, most) in &self.limits {
            child.limit(*resource, *most);
        }

        let input = self.input.map(|source| (child.stdin(), source));
        let write_stdin = async {
            if let Some((mut stdin, mut source)) = input {
                // If git stops reading, its exit status says why.
                let _ = tokio::io::copy(&mut source, &mut stdin).await;
            }
            Ok(())
        };
        let mut stdout = child.stdout();
        let read_stdout = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                match stdout.read(&mut buffer).await? {
                    0 => return Ok(()),
                    length => sink(&buffer[..length])?,
                }
            }
        };
        let read_stderr = stderr::read(child.stderr(), self.idle_timeout);
        let ((), (), said) = tokio::try_join!(write_stdin, read_stdout, read_stderr)?;

        let status = child.wait().await?;
        let is_allowed = self.allowed_exit.is_some_and(|code| status.code() == Some(code));
        if status.success() || is_allowed { Ok(said) } else { Err(failure(status, &said)) }
    }

    pub async fn output(self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.stream(|bytes| {
            output.extend_from_slice(bytes);
            Ok(())
        })
        .await?;
        Ok(output)
    }

    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output().await?).trim_end().to_owned())
    }

    pub async fn run(self) -> Result<()> {
        self.stderr().await?;
        Ok(())
    }

    /// Runs git for its warnings.
    pub async fn stderr(self) -> Result<String> {
        self.stream(|_| Ok(())).await
    }

    /// The settings whose keys match the regular expression `keys`.
    pub async fn read_config(self, keys: &str) -> Result<Vec<(String, String)>> {
        let listing =
            self.args(["config", "-z", "--get-regexp", keys]).allow_exit(1).text().await?;
        let settings = listing.split('\0').filter_map(|setting| setting.split_once('\n'));
        Ok(settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }
}

fn is_misleading(variable: &OsStr) -> bool {
    let name = variable.as_encoded_bytes();
    MISLEADING_VARIABLES.iter().any(|start| name.starts_with(start.as_bytes()))
}

fn cannot_run(error: io::Error) -> anyhow::Error {
    let message = match error.kind() {
        io::ErrorKind::NotFound => "cannot run git; is it installed?",
        _ => "cannot run git",
    };
    anyhow::Error::new(error).context(message)
}

fn failure(status: ExitStatus, said: &str) -> anyhow::Error {
    // That is how the kernel takes memory back.
    let was_killed = status.signal() == Some(nix::libc::SIGKILL);
    let shortage =
        if was_killed { Some(Shortage::Possible) } else { Shortage::in_words_of_git(said) };

    let message =
        if said.is_empty() { format!("git ended with {status}") } else { format!("git: {said}") };
    Shortage::error(shortage, message)
}

/// A value for a config file.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// For a list of paths. Unlike a config file, that takes any byte in octal.
pub fn quoted_path(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    let escaped: String = bytes.map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{escaped}\"")
}

/// The installed git's major and minor version.
pub async fn version() -> Result<(u32, u32)> {
    let text = Git::as_user().args(["version"]).text().await?;
    let mut numbers = text.split([' ', '.']).filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).with_context(|| format!("git calls itself {text:?}"))
}

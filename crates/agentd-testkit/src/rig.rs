//! A daemon of its own for each test, with its folders and a repository.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::{Authority, Image, Ran, eventually, executable, podman, sh, until};

/// A child that is killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(
            command
                .stdin(Stdio::null())
                .process_group(0)
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
        )
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        eventually("a process to exit", || self.0.try_wait().unwrap()).code().unwrap_or(-1)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A sealed session.
#[derive(Debug)]
pub struct Session {
    pub json: Value,
    pub id: String,
    pub record: PathBuf,
}

impl Session {
    fn of(json: Value) -> Self {
        Self {
            id: json["session_id"].as_str().unwrap().into(),
            record: json["record"].as_str().unwrap().into(),
            json,
        }
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.record.join(path)).unwrap()).into_owned()
    }

    /// The lines of `events.jsonl` of one kind.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.read("agentd/events.jsonl");
        events
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["event"] == kind)
            .collect()
    }

    pub fn output(&self) -> String {
        self.read("agentd/output.log")
    }

    #[track_caller]
    pub fn ended(self, outcome: &str) -> Self {
        assert_eq!(self.json["outcome"], outcome, "{:#}\n{}", self.json, self.output());
        self
    }

    #[track_caller]
    pub fn because(self, text: &str) -> Self {
        assert!(
            self.json["reason"].as_str().is_some_and(|reason| reason.contains(text)),
            "no {text:?} in {}",
            self.json["reason"]
        );
        self
    }
}

pub struct Rig {
    pub dir: PathBuf,
    /// The agentd that runs as the daemon and as its client.
    pub executable: PathBuf,
    /// Keys of `[daemon]`.
    pub daemon_keys: BTreeMap<&'static str, Value>,
    /// The rest of the config.
    pub profiles: String,
    /// The daemon's variables.
    pub env: BTreeMap<&'static str, String>,
    pub daemon: Option<Process>,
}

impl Default for Rig {
    /// `origin` is a repository with one commit.
    fn default() -> Self {
        let dir = tempfile::Builder::new().prefix("agentd-").tempdir().unwrap().keep();
        sh(
            &dir,
            "git init -q -b main origin; cd origin; echo hello > README; git add .; git commit \
             -qm first",
        )
        .exits(0);
        let daemon_keys =
            [("socket_path", "agentd.sock"), ("audit_root", "audit"), ("state_dir", "state")]
                .map(|(key, value)| (key, json!(value)));
        Self {
            dir,
            executable: executable(),
            daemon_keys: daemon_keys.into(),
            profiles: String::new(),
            env: BTreeMap::new(),
            daemon: None,
        }
    }
}

impl Rig {
    /// A started daemon with the one profile of [`Self::profile`], named `dev`.
    pub fn with(image: Image, more: &str) -> Self {
        let mut rig = Self::default();
        rig.profile("dev", image, more).start();
        rig
    }

    /// Adds a profile. Unless `more` says otherwise, it clones `origin` and runs the request as a
    /// script.
    pub fn profile(&mut self, name: &str, image: Image, more: &str) -> &mut Self {
        self.profiles +=
            &format!("[[profiles]]\nname = \"{name}\"\nbase_image = \"{}\"\n", image.name());
        for (key, value) in [
            ("repo", r#""origin""#),
            ("command", r#"["/bin/sh", "-ec", "eval \"$AGENTD_REQUEST\""]"#),
        ] {
            let is_set =
                more.lines().any(|line| line.trim_start().starts_with(&format!("{key} =")));
            if !(is_set || key == "command" && more.contains("[profiles.agent]")) {
                self.profiles += &format!("{key} = {value}\n");
            }
        }
        self.profiles +=
            &format!("{more}\n{}", if image == Image::Host { Image::HOST_MOUNTS } else { "" });
        self
    }

    /// Makes the daemon trust `authority`, as a company's own would be.
    pub fn trust(&mut self, authority: &Authority) -> &mut Self {
        let path = self.dir.join("authority.pem");
        fs::write(&path, authority.pem()).unwrap();
        self.env.extend(
            ["SSL_CERT_FILE", "GIT_SSL_CAINFO"].map(|name| (name, path.display().to_string())),
        );
        self
    }

    pub fn write_config(&self) {
        let keys: String =
            self.daemon_keys.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        fs::write(self.dir.join("agentd.toml"), format!("[daemon]\n{keys}{}", self.profiles))
            .unwrap();
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.join(self.daemon_keys["socket_path"].as_str().unwrap())
    }

    pub fn start(&mut self) -> &mut Self {
        self.write_config();
        let log =
            File::options().create(true).append(true).open(self.dir.join("daemon.log")).unwrap();
        let mut daemon = Process::spawn(self.command(&["daemon"]).envs(&self.env).stderr(log));
        until("the daemon to listen", || {
            assert!(daemon.0.try_wait().unwrap().is_none(), "the daemon exited: {}", self.log());
            UnixStream::connect(self.socket()).is_ok()
        });
        self.daemon = Some(daemon);
        self
    }

    /// Signals the daemon, and returns its exit code.
    pub fn end(&mut self, signal: Signal) -> i32 {
        let mut daemon = self.daemon.take().unwrap();
        daemon.signal(signal);
        daemon.exit_code()
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().0.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.join("daemon.log")).unwrap_or_default()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.executable);
        command
            .current_dir(&self.dir)
            .env("AGENTD_CONFIG", self.dir.join("agentd.toml"))
            .args(words);
        command
    }

    pub fn cli(&self, words: &[&str]) -> Ran {
        Ran::of(&mut self.command(words))
    }

    pub fn sh(&self, script: &str) -> Ran {
        sh(&self.dir, script)
    }

    /// Runs a command that takes `--json` and prints one session.
    #[track_caller]
    pub fn session(&self, words: &[&str]) -> Session {
        Session::of(self.cli(&[words, &["--json"]].concat()).json())
    }

    /// Runs a script in the profile `dev`, which must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> Session {
        self.session(&["run", "dev", "--request", script]).ended("success")
    }

    #[track_caller]
    pub fn detach(&self, profile: &str, script: &str) -> String {
        self.cli(&["run", profile, "--detach", "--request", script]).text()
    }

    /// Starts a script that may call `pause`, and returns once it has. See [`Self::release`].
    #[track_caller]
    pub fn paused(&self, profile: &str, script: &str) -> Session {
        let pause = "pause() { touch ~/repo/.runa/paused; until [ -e ~/repo/.runa/go ]; do sleep \
                     0.02; done; }";
        let session = self.session(&["show", &self.detach(profile, &format!("{pause}; {script}"))]);
        until("the session to pause", || {
            let has_paused = session.record.join("runa/paused").exists();
            assert!(
                has_paused || !session.record.join("agentd/session.json.sig").exists(),
                "{}",
                session.read("agentd/session.json")
            );
            has_paused
        });
        session
    }

    pub fn release(&self, session: &Session) {
        fs::write(session.record.join("runa/go"), "").unwrap();
    }

    #[track_caller]
    pub fn wait(&self, id: &str) -> Session {
        self.session(&["wait", id])
    }

    pub fn sessions(&self) -> Vec<Value> {
        self.cli(&["ps", "--all", "--json"]).json().as_array().unwrap().clone()
    }

    /// The names of this daemon's sessions' containers.
    pub fn containers(&self) -> Vec<String> {
        let folders = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
        let records = folders(&self.dir.join("audit")).flat_map(|profile| folders(&profile.path()));
        let own: Vec<String> =
            records.map(|record| format!("agentd-{}", record.file_name().display())).collect();
        // Listing fails if another test removes a container meanwhile.
        let all = eventually("podman ps", || {
            Some(podman(&["ps", "-a", "--format", "{{.Names}}"])).filter(|ran| ran.code == 0)
        });
        all.stdout.lines().map(str::to_owned).filter(|name| own.contains(name)).collect()
    }

    /// The files under the rig's folder that hold `text`.
    pub fn files_with(&self, text: &str) -> String {
        Ran::of(Command::new("grep").current_dir(&self.dir).args([
            "-rlFs",
            "--exclude-dir=guest",
            "--",
            text,
            ".",
        ]))
        .stdout
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        if let Some(daemon) = &mut self.daemon {
            daemon.signal(Signal::SIGTERM);
            let start = std::time::Instant::now();
            while daemon.0.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 3 {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
        self.daemon = None;
        for session in fs::read_dir(self.dir.join("state/sessions")).into_iter().flatten().flatten()
        {
            podman(&["rm", "-f", "-t", "0", &format!("agentd-{}", session.file_name().display())]);
        }
        let _ = agentd_host::tree::remove(&self.dir);
    }
}

//! A daemon of its own for each test, with its folders and a repository.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    Authority, Image, Output, Process, Session, eventually, executable, podman, sh, until,
};

const MAKE_ORIGIN: &str = "
    git init -q -b main origin
    cd origin
    echo hello > README
    git add .
    git commit -qm first";

const PAUSE: &str =
    "pause() { touch ~/repo/.runa/paused; until [ -e ~/repo/.runa/go ]; do sleep 0.02; done; }";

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
        sh(&dir, MAKE_ORIGIN).exits(0);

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

        let is_set =
            |key: &str| more.lines().any(|line| line.trim_start().starts_with(&format!("{key} =")));
        if !is_set("repo") {
            self.profiles += "repo = \"origin\"\n";
        }
        if !is_set("command") && !more.contains("[profiles.agent]") {
            self.profiles += r#"command = ["/bin/sh", "-ec", "eval \"$AGENTD_REQUEST\""]"#;
            self.profiles += "\n";
        }

        self.profiles += &format!("{more}\n");
        if image == Image::Host {
            self.profiles += Image::HOST_MOUNTS;
        }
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

    pub fn cli(&self, words: &[&str]) -> Output {
        Output::of(&mut self.command(words))
    }

    pub fn sh(&self, script: &str) -> Output {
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
        let id = self.detach(profile, &format!("{PAUSE}; {script}"));
        let session = self.session(&["show", &id]);

        until("the session to pause", || {
            let has_paused = session.record.join("runa/paused").exists();
            let is_sealed = || session.record.join("agentd/session.json.sig").exists();
            assert!(has_paused || !is_sealed(), "{}", session.read("agentd/session.json"));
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
            let listing = podman(&["ps", "-a", "--format", "{{.Names}}"]);
            (listing.code == 0).then_some(listing)
        });
        all.stdout.lines().map(str::to_owned).filter(|name| own.contains(name)).collect()
    }

    /// The files under the rig's folder that hold `text`.
    pub fn files_with(&self, text: &str) -> String {
        let words = ["-rlFs", "--exclude-dir=guest", "--", text, "."];
        Output::of(Command::new("grep").current_dir(&self.dir).args(words)).stdout
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }

        if let Some(daemon) = &mut self.daemon {
            daemon.signal(Signal::SIGTERM);
            let start = Instant::now();
            while daemon.0.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 3 {
                std::thread::sleep(Duration::from_millis(10));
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

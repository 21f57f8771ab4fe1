//! The last check of `agentd doctor`: real sessions that do nothing.
//!
//! They run under a daemon of their own, so they need no running one, get no credential, and leave
//! no record.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use agentd_config::{Config, Profile};
use agentd_core::container::{Resources, TALK_COMMAND};
use agentd_core::names::ImageName;
use agentd_core::network::Mode;
use agentd_core::outcome::Outcome;
use agentd_engine::podman::{Finding, Podman, Verdict};
use agentd_host::{file, tree};
use agentd_protocol::api::Session;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::client::Client;
use super::own_daemon::OwnDaemon;

const CHECK: &str = "session";

/// What decides whether a profile's container can start.
struct Trial {
    user: String,
    image: ImageName,
    resources: Resources,
    is_direct: bool,
}

impl Trial {
    fn of(profile: &Profile) -> Self {
        Self {
            user: profile.name.to_string(),
            image: profile.base_image.clone(),
            resources: profile.limits.resources,
            is_direct: profile.network.mode == Mode::Direct,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.image == other.image
            && self.resources == other.resources
            && self.is_direct == other.is_direct
    }

    fn as_profile(&self) -> String {
        let Resources { memory, cpus, pids } = self.resources;
        let profile = keys(json!({
            "name": self.user,
            "base_image": self.image,
            "repo": "repo",
            // The one program that every container has.
            "command": [TALK_COMMAND, "help"],
            "timeout": "1m",
        }));
        let memory = memory.map(|bytes| format!("{bytes}B"));
        let limits = keys(json!({ "memory": memory, "cpus": cpus, "pids": pids }));
        let network = keys(json!({ "mode": self.is_direct.then_some("direct") }));
        format!("[[profiles]]\n{profile}[profiles.limits]\n{limits}[profiles.network]\n{network}")
    }
}

/// An object's values as lines of TOML, which writes these as JSON does. Nulls are left out.
fn keys(object: Value) -> String {
    let pairs = object.as_object().into_iter().flatten();
    let set = pairs.filter(|(_, value)| !value.is_null());
    set.map(|(key, value)| format!("{key} = {value}\n")).collect()
}

pub async fn findings(config: &Config, podman: &Podman) -> Vec<Finding> {
    let places = Places::new(config);
    let tried = try_profiles(config, podman, &places).await;
    places.remove();
    tried.unwrap_or_else(|error| vec![failure("none could be tried", format!("{error:#}"))])
}

fn failure(detail: &str, cause: String) -> Finding {
    Finding::ok(CHECK, detail).unless(true, Verdict::Failed, &cause)
}

/// Folders where the real daemon has its own, so that the same mount options and labels apply.
struct Places {
    name: String,
    state: PathBuf,
    runtime: PathBuf,
}

impl Places {
    fn new(config: &Config) -> Self {
        let name = format!("agentd-doctor-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let existing = config.daemon.state_dir.ancestors().find(|folder| folder.exists());
        Self {
            state: existing.unwrap_or(Path::new("/")).join(&name),
            runtime: config.daemon.podman.own.with_file_name(&name),
            name,
        }
    }

    fn remove(self) {
        let _ = tree::remove(&self.state);
        let _ = tree::remove(&self.runtime);
    }
}

async fn try_profiles(config: &Config, podman: &Podman, places: &Places) -> Result<Vec<Finding>> {
    let mut trials: Vec<Trial> = Vec::new();
    for trial in config.profiles.iter().map(Trial::of) {
        let is_new = !trials.iter().any(|earlier| earlier.is_like(&trial));
        if is_new && podman.has_image(&trial.image).await? {
            trials.push(trial);
        }
    }
    if !trials.is_empty() {
        return run_all(config, &trials, places).await;
    }

    // Before any image is built, the machine can still be tried.
    let image: ImageName =
        format!("localhost/{}", places.name).parse().map_err(anyhow::Error::msg)?;
    podman.build_image(&image, empty_image()?).await.context("cannot build an empty image")?;
    let trial = Trial {
        user: "doctor".into(),
        image: image.clone(),
        resources: Resources::default(),
        is_direct: false,
    };
    let findings = run_all(config, &[trial], places).await;
    podman.remove_image(&image).await?;
    findings
}

fn empty_image() -> Result<Vec<u8>> {
    let containerfile = b"FROM scratch\nCOPY Containerfile /\n";
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(containerfile.len() as u64);

    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, "Containerfile", &containerfile[..])?;
    Ok(archive.into_inner()?)
}

async fn run_all(config: &Config, trials: &[Trial], places: &Places) -> Result<Vec<Finding>> {
    let (path, socket) = (places.state.join("agentd.toml"), places.runtime.join("agentd.sock"));
    let daemon_keys = keys(json!({
        "socket_path": socket,
        "audit_root": "audit",
        "state_dir": "state",
        "podman_socket": config.daemon.podman.configured,
    }));
    let profiles: String = trials.iter().map(Trial::as_profile).collect();
    file::create_private_folder(&places.state)
        .and_then(|()| fs::write(&path, format!("[daemon]\n{daemon_keys}{profiles}")))
        .with_context(|| format!("cannot write to {}; check state_dir", places.state.display()))?;

    let made = Command::new("git").args(["init", "-q", "repo"]).current_dir(&places.state).output();
    ensure!(made?.status.success(), "git init failed in {}", places.state.display());

    let client = Client::new(socket)?;
    let secrets: Vec<_> = config.secret_variables().collect();
    let daemon = OwnDaemon::start(&client, &path, &secrets).await?;
    let mut findings = Vec::new();
    for trial in trials {
        let of = if trial.image.as_str().contains(&places.name) {
            "an empty image".to_owned()
        } else {
            format!("the image and limits of {}", trial.user)
        };
        findings.push(match run(&client, trial).await {
            Ok(()) => Finding::ok(CHECK, format!("one ran, with {of}")),
            Err(error) => failure(&format!("none can run with {of}"), format!("{error:#}")),
        });
    }
    daemon.end().await?;
    Ok(findings)
}

async fn run(client: &Client, trial: &Trial) -> Result<()> {
    let request = json!({ "profile": trial.user });
    let queued: Session = client.post_once(&["sessions"], &request).await?;
    let id = queued.summary.session_id.to_string();

    let ending = loop {
        match client.session(&id).await?.summary.result {
            Some(result) => break result.ending,
            None => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    };
    ensure!(ending.outcome == Outcome::Success, ending.reason.unwrap_or_default());
    Ok(())
}

//! `agentd demo`: a real session, from nothing but Podman, git and a static busybox.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use agentd_config::{Config, ConfigFile, state_home};
use agentd_engine::Engine;
use agentd_engine::podman::Podman;
use agentd_host::{file, tree};
use anyhow::{Context, Result, bail, ensure};

use crate::arguments::{Audit, Format, Run, Start};
use crate::client::Client;
use crate::console::print;
use crate::description::describe;
use crate::own_daemon::{self, OwnDaemon};
use crate::{audit, sessions};

const CONTAINERFILE: &str = include_str!("../../../images/demo/Containerfile");

const FILES: [(&str, &str); 4] = [
    ("agentd.toml", include_str!("../../../examples/demo.toml")),
    ("methodology/AGENTS.md", include_str!("../../../examples/methodology/AGENTS.md")),
    ("methodology/agent.sh", include_str!("../../../examples/methodology/agent.sh")),
    ("sample/README.md", "# Sample\n\nTeh agent will recieve this file, and mend its spelling.\n"),
];

pub async fn run() -> Result<ExitCode> {
    let folder = state_home().join("agentd-demo");
    print(format!(
        "Writing a config, a methodology and a sample repository into {}",
        folder.display()
    ))?;
    write_files(&folder).with_context(|| format!("cannot set up {}", folder.display()))?;
    let file = ConfigFile::locate(Some(folder.join("agentd.toml")))?;
    let config = file.load()?;
    build_image(&config)
        .await
        .context("cannot build the demo's image; agentd doctor may say why")?;

    let client = Client::new(config.daemon.socket_path.clone())?;
    let daemon = start_daemon(&client, &file.path).await?;
    let toured = tour(&client, &config).await;
    if let Some(daemon) = daemon {
        daemon.end().await?;
    }
    if toured? != ExitCode::SUCCESS {
        bail!("the demo's session failed; agentd doctor may say why");
    }
    let (agentd, config, sample) = (own_name()?, file.path.display(), folder.join("sample"));
    print(format!(
        "
To try next:

  export AGENTD_CONFIG='{config}'
  {agentd} daemon &
  {agentd} run demo --request 'Mend the spelling'
  {agentd} ps --all
  {agentd} diff last
  (cd '{}' && {agentd} apply last)

Then write a config of your own: examples/agentd.toml explains every key.",
        sample.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// How the user can call this executable.
fn own_name() -> Result<String> {
    let path = std::env::current_exe()?;
    let is_on_path = which::which("agentd")
        .is_ok_and(|found| found.canonicalize().is_ok_and(|found| found == path));
    Ok(if is_on_path { "agentd".into() } else { path.display().to_string() })
}

fn write_files(folder: &Path) -> Result<()> {
    file::create_private_folder(folder)?;
    let is_new = !folder.join("sample/.git").exists();
    for (name, content) in FILES {
        // The user may have played with the sample since the last demo.
        if name.starts_with("sample/") && !is_new {
            continue;
        }

        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, content)?;
        file::set_mode(&path, 0o644)?;
    }
    file::set_mode(&folder.join("methodology"), 0o755)?;

    let token = format!("demo-{}", uuid::Uuid::new_v4().simple());
    file::replace_durably(&folder.join("token"), 0o600, token.as_bytes())?;

    if is_new {
        commit_sample(&folder.join("sample"))?;
    }
    Ok(())
}

fn commit_sample(sample: &Path) -> Result<()> {
    let git = |words: &[&str]| {
        let status = Command::new("git")
            .current_dir(sample)
            .args(["-c", "user.name=agentd"])
            .args(["-c", "user.email=agentd@agentd.invalid"])
            .args(["-c", "commit.gpgsign=false"])
            .args(words)
            .status()
            .context("cannot run git; install it")?;
        if !status.success() {
            tree::remove(sample)?;
            bail!("git {} failed", words[0]);
        }
        Ok(())
    };

    git(&["init", "-q", "-b", "main"])?;
    git(&["add", "."])?;
    git(&["commit", "-q", "--no-verify", "-m", "Add a README"])
}

async fn build_image(config: &Config) -> Result<()> {
    let (image, podman) = (&config.profiles[0].base_image, Podman::for_command(config));
    let built = async {
        if !podman.has_image(image).await? {
            print(format!("Building the image {image} from this machine's busybox"))?;
            podman.build_image(image, build_context()?).await?;
        }
        Ok(())
    };
    let built = built.await;
    podman.shut_down().await;
    built
}

fn build_context() -> Result<Vec<u8>> {
    let busybox = which::which("busybox").context("there is no busybox; install busybox-static")?;
    let is_dynamic = Command::new("ldd")
        .arg(&busybox)
        .output()
        .is_ok_and(|output| output.status.success() && output.stdout.contains(&b'>'));
    ensure!(!is_dynamic, "{} needs shared libraries; install busybox-static", busybox.display());
    let header = |kind, size: usize| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(size as u64);
        header
    };
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in
        [("Containerfile", CONTAINERFILE.as_bytes()), ("bin/busybox", &fs::read(&busybox)?)]
    {
        archive.append_data(&mut header(tar::EntryType::Regular, content.len()), name, content)?;
    }
    for applet in String::from_utf8(Command::new(&busybox).arg("--list").output()?.stdout)?
        .lines()
        .filter(|name| *name != "busybox")
    {
        archive.append_link(
            &mut header(tar::EntryType::Symlink, 0),
            format!("bin/{applet}"),
            "busybox",
        )?;
    }
    Ok(archive.into_inner()?)
}

/// `None` if the user already runs the demo's daemon.
async fn start_daemon(client: &Client, config: &Path) -> Result<Option<OwnDaemon>> {
    if own_daemon::answers(client).await {
        return Ok(None);
    }
    print("Starting a daemon")?;
    OwnDaemon::start(client, config, &[]).await.map(Some)
}

async fn tour(client: &Client, config: &Config) -> Result<ExitCode> {
    print("\n$ agentd run demo --request 'Mend the spelling'")?;
    let start = Start { request: Some("Mend the spelling".into()), ..Start::default() };
    let code =
        sessions::run(client, Run { profile: "demo".into(), start, ..Run::default() }).await?;
    let session = client.session("last").await?;
    print(format!("\n$ agentd show last\n{}\n\nThe sealed record holds:", describe(&session)))?;
    for entry in tree::list(&session.record)?.iter().filter(|entry| !entry.metadata.is_dir()) {
        print(format!("  {}", entry.path.display()))?;
    }
    print("\n$ agentd audit verify")?;
    let verified =
        audit::execute(&config.daemon, Audit::Verify { id: None, format: Format::default() })
            .await?;
    Ok(if code == ExitCode::SUCCESS { verified } else { code })
}

//! Reads secrets from where the config says. An error never holds any part of a value.

use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use agentd_config::{Channel, Config, Credential, Email, Profile, Source};
use agentd_core::names::VariableName;
use agentd_core::repo::RepoUrl;
use agentd_core::secret::{MAX_VARIABLE_BYTES, NamedSecret, Secret};
use agentd_git::{Remote, Token};
use agentd_host::child::{self, Child};
use agentd_host::{blocking, file};
use anyhow::{Context, Result, anyhow, ensure};
use tokio::io::AsyncReadExt;

const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn read_all(profile: &Profile, folder: &Path) -> Result<Vec<NamedSecret>> {
    futures_util::future::try_join_all(
        profile.credentials.iter().map(|credential| read(credential, folder)),
    )
    .await
}

pub async fn read(
    Credential { name, source, .. }: &Credential,
    folder: &Path,
) -> Result<NamedSecret> {
    let reading = async {
        match source.clone() {
            Source::Variable(variable) => from_variable(&variable),
            Source::File(path) => blocking(move || from_file(&path)).await,
            Source::Command(words) => from_command(&words, folder).await,
        }
    };
    let value = tokio::time::timeout(READ_TIMEOUT, reading)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no value came within {} s", READ_TIMEOUT.as_secs())));
    Ok(NamedSecret {
        name: name.clone(),
        value: value.with_context(|| format!("cannot read the credential {name}"))?,
    })
}

/// `url` with the profile's token, if that may go there.
pub fn remote(profile: &Profile, url: &RepoUrl) -> Result<Remote> {
    let token = profile.repo_token.as_ref().zip(url.token_origin(profile.repo.as_ref())).map(
        |(token, origin)| {
            let value = from_variable(&token.source)
                .context("cannot read the token of repo_token_source")?;
            let user = token.user.as_deref().unwrap_or(url.default_token_user()).to_owned();
            anyhow::Ok(Token {
                origin,
                user,
                secret: NamedSecret { name: token.source.clone(), value },
            })
        },
    );
    Ok(Remote { url: url.clone(), token: token.transpose()? })
}

/// The token that goes with `url`, if there is one and it can be read.
pub fn repo_token(profile: &Profile, url: &RepoUrl) -> Option<NamedSecret> {
    Some(remote(profile, url).ok()?.token?.secret)
}

/// The variables and files that runs will need, and that are missing now.
pub fn problems(config: &Config) -> Vec<String> {
    let mut problems = Vec::new();
    for profile in &config.profiles {
        let variables = profile
            .secret_variables()
            .filter_map(|name| Some(from_variable(name).err()?.to_string()));
        let files = profile.credentials.iter().filter_map(|credential| match &credential.source {
            Source::File(path) if !path.exists() => {
                Some(format!("the file {} does not exist", path.display()))
            }
            _ => None,
        });
        problems.extend(
            variables
                .chain(files)
                .map(|problem| format!("runs of profile {} will fail: {problem}", profile.name)),
        );
    }
    for receiver in &config.notify {
        if let Channel::Email(Email { login: Some((_, source)), to, .. }) = &receiver.channel {
            problems.extend(
                from_variable(source)
                    .err()
                    .map(|problem| format!("mail to {to} will fail: {problem}")),
            );
        }
    }
    if let Some(Err(problem)) = config.inbox.as_ref().map(|it| from_variable(&it.password_source)) {
        problems.push(format!("the inbox will not be read: {problem}"));
    }
    problems
}

pub fn from_variable(name: &VariableName) -> Result<Secret> {
    let shown = name.shown();
    let value = std::env::var_os(name.as_str()).with_context(|| {
        format!(
            "the variable {shown} is not set; set it in credentials.env beside the config, or in \
             the daemon's environment, and restart the daemon"
        )
    })?;
    Secret::new(value.into_vec()).map_err(|problem| anyhow!("the variable {shown} {problem}"))
}

fn from_file(path: &Path) -> Result<Secret> {
    let bytes =
        File::open(path).and_then(|file| file::read_at_most(file, MAX_VARIABLE_BYTES as u64));
    Secret::from_saved(bytes.with_context(|| path.display().to_string())?)
        .map_err(|problem| anyhow!("the file {} {problem}", path.display()))
}

async fn from_command(words: &[String], folder: &Path) -> Result<Secret> {
    let program = &words[0];
    // What it says on stderr may be the secret.
    let spawned = Child::spawn(
        child::command(program).args(&words[1..]).current_dir(folder).stderr(Stdio::null()),
    );
    let mut child = spawned.with_context(|| format!("cannot run {program}"))?;
    let mut bytes = Vec::new();
    if child.stdout().take(MAX_VARIABLE_BYTES as u64 + 1).read_to_end(&mut bytes).await?
        <= MAX_VARIABLE_BYTES
    {
        let status = child.wait().await?;
        ensure!(status.success(), "{program} ended with {status}; run it yourself to see why");
    }
    Secret::from_saved(bytes).map_err(|problem| anyhow!("the output of {program} {problem}"))
}

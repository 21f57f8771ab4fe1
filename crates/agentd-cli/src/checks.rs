//! Commands that look at the config and the machine. They need no daemon.

use std::collections::BTreeSet;
use std::process::ExitCode;

use agentd_config::{Config, ConfigError, ConfigFile, Profile};
use agentd_core::forge::Location;
use agentd_core::text::{count, printable};
use agentd_daemon::{check_forge, check_inbox, credential_problems};
use agentd_engine::Engine;
use agentd_engine::podman::{Finding, Podman, Verdict};
use anyhow::Result;
use serde_json::json;

use crate::arguments::{Format, Schedule};
use crate::clock::now;
use crate::console::{print, print_json, tell};
use crate::failure::Failure;
use crate::{render, trial};

/// The first with `GIT_CONFIG_COUNT` that also refuses to follow a link named `.gitignore`.
const OLDEST_GIT: (u32, u32) = (2, 32);
/// The first with `merge-tree --write-tree`.
const OLDEST_GIT_FOR_FORGES: (u32, u32) = (2, 38);

pub fn check(file: &ConfigFile, format: Format) -> Result<()> {
    let config = match file.load() {
        Ok(config) => config,
        Err(error) => {
            if format.json {
                print_problems_as_json(&error);
            }
            return Err(error);
        }
    };

    let warnings = credential_problems(&config);
    if format.json {
        let profiles: Vec<_> = config.profiles.iter().map(|profile| &profile.name).collect();
        return print_json(&json!({ "ok": true, "profiles": profiles, "warnings": warnings }));
    }

    for warning in warnings {
        tell(&format!("warning: {warning}"));
    }
    let profiles = count(config.profiles.len(), "profile");
    print(format!("{} is valid, with {profiles}.", file.path.display()))
}

fn print_problems_as_json(error: &anyhow::Error) {
    let Some(ConfigError { message, details }) = error.downcast_ref() else { return };
    let problems = if details.is_empty() { std::slice::from_ref(message) } else { details };
    let _ = print_json(&json!({ "ok": false, "problems": problems }));
}

pub fn schedule(config: &Config, options: Schedule) -> Result<()> {
    let profiles: Vec<&Profile> = match &options.profile {
        Some(name) => vec![config.profile(name).map_err(Failure::usage)?],
        None => config.profiles.iter().filter(|profile| profile.schedule.is_some()).collect(),
    };
    let after = options.after.unwrap_or_else(now).utc();
    let next_fires = |profile: &Profile| -> Vec<String> {
        let fires = profile.schedule.iter().flat_map(|schedule| schedule.fires_after(after));
        fires.take(options.count as usize).map(|time| time.to_rfc3339()).collect()
    };

    if options.format.json {
        let entry =
            |profile: &Profile| json!({ "profile": profile.name, "next": next_fires(profile) });
        let entries: Vec<_> = profiles.into_iter().map(entry).collect();
        return print_json(&entries);
    }
    if profiles.is_empty() {
        return print("No profile has a schedule.");
    }

    let mut rows = Vec::new();
    for profile in profiles {
        let expression = profile.schedule.as_ref().map_or("none", |schedule| schedule.expression());
        let mut fires = next_fires(profile).into_iter();
        let first = fires.next().unwrap_or("never".into());

        rows.push([profile.name.to_string(), expression.into(), first]);
        rows.extend(fires.map(|time| [String::new(), String::new(), time]));
    }
    print(render::table_with_header(["PROFILE", "SCHEDULE", "NEXT"], rows))
}

pub async fn doctor(file: &ConfigFile, format: Format) -> Result<ExitCode> {
    let loaded = file.load();
    let of_config = match &loaded {
        Ok(_) => Finding::ok("config", file.path.display().to_string()),
        Err(_) if file.is_absent() => Finding::ok("config", "none yet").unless(
            true,
            Verdict::Warning,
            "agentd init writes one",
        ),
        Err(error) => Finding::ok("config", error.to_string()).unless(
            true,
            Verdict::Failed,
            "agentd check lists the problems",
        ),
    };
    // Without a usable config, the machine can still be examined.
    let mut config = loaded.or_else(|_| {
        Config::parse("", &file.host())
            .map_err(|_| anyhow::anyhow!("the default settings are not usable"))
    })?;
    config.daemon = file.load_daemon_table().unwrap_or(config.daemon);
    let podman = Podman::for_command(&config);

    let limits: Vec<_> = config.profiles.iter().map(|profile| profile.limits.resources).collect();
    let mut findings = podman.examine(&limits).await;
    let git = agentd_git::version().await.ok();
    let detail =
        git.map_or("not found".into(), |(major, minor)| format!("version {major}.{minor}"));
    findings.push(Finding::ok("git", detail).unless(
        git < Some(OLDEST_GIT),
        Verdict::Failed,
        "install git 2.32 or later",
    ));

    // A fault that has been found would only be reported again, in less plain words.
    let is_machine_fit = !has_failure(&findings);
    findings.insert(0, of_config);
    findings.extend(image_findings(&config, &podman).await);
    if is_machine_fit {
        findings.extend(trial::findings(&config, &podman).await);
    }
    podman.shut_down().await;

    findings.extend(inbox_finding(&config).await);
    for profile in &config.profiles {
        findings.extend(forge_findings(profile, git).await);
    }
    for problem in credential_problems(&config) {
        findings.push(Finding::ok("credentials", problem).unless(
            true,
            Verdict::Warning,
            "provide it where the daemon runs",
        ));
    }
    if format.json { print_json(&findings) } else { print(report(&findings)) }?;
    Ok(if has_failure(&findings) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A missing password is only a warning, since the daemon may have it.
async fn inbox_finding(config: &Config) -> Option<Finding> {
    let inbox = config.inbox.as_ref()?;
    std::env::var_os(inbox.password_source.as_str())?;

    Some(match check_inbox(inbox).await {
        Ok(detail) => Finding::ok("inbox", detail),
        Err(error) => Finding::ok("inbox", printable(&format!("{error:#}"))).unless(
            true,
            Verdict::Failed,
            "correct [inbox] in the config, or its password",
        ),
    })
}

/// The same goes for a missing token.
async fn forge_findings(profile: &Profile, git: Option<(u32, u32)>) -> Vec<Finding> {
    let (Some(forge), Some(token)) = (&profile.forge, &profile.repo_token) else {
        return Vec::new();
    };
    if std::env::var_os(token.source.as_str()).is_none() {
        return Vec::new();
    }

    let mut problems =
        check_forge(profile).await.unwrap_or_else(|error| vec![format!("{error:#}")]);
    if git < Some(OLDEST_GIT_FOR_FORGES) {
        problems.push("git cannot find conflicts with the base; install git 2.38 or later".into());
    }

    let Location { kind, path, .. } = &forge.location;
    let finding = || Finding::ok("forge", format!("{path} on {kind}, for {}", profile.name));
    if problems.is_empty() {
        return vec![finding()];
    }
    problems.iter().map(|it| finding().unless(true, Verdict::Failed, &printable(it))).collect()
}

fn has_failure(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.status == Verdict::Failed)
}

async fn image_findings(config: &Config, podman: &Podman) -> Vec<Finding> {
    let mut findings = Vec::new();
    for image in config.profiles.iter().map(|profile| &profile.base_image).collect::<BTreeSet<_>>()
    {
        let Ok(is_present) = podman.has_image(image).await else { break };
        let finding = Finding::ok(
            "image",
            format!("{image} is {}", if is_present { "present" } else { "missing" }),
        );
        findings.push(match image.as_str().starts_with("localhost/") {
            true => finding.unless(
                !is_present,
                Verdict::Failed,
                &format!("build it as this user: podman build -t {image} FOLDER; agentd init puts its folders under images/, beside the config"),
            ),
            false => finding.unless(
                !is_present,
                Verdict::Warning,
                &format!("the daemon pulls it; to see that work, run podman pull {image}"),
            ),
        });
    }
    findings
}

fn report(findings: &[Finding]) -> String {
    render::table(findings.iter().flat_map(|Finding { check, status, detail, remedy }| {
        let mark = match status {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Failed => "FAILED",
        };
        let remedy = remedy
            .as_ref()
            .map(|remedy| [String::new(), String::new(), format!("remedy: {remedy}")]);
        [[mark.into(), check.clone(), detail.clone()]].into_iter().chain(remedy)
    }))
}

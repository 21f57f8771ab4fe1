//! Commands that look at the config and the machine. They need no daemon.

use std::collections::BTreeSet;
use std::process::ExitCode;

use agentd_config::{Config, ConfigFile, Profile};
use agentd_core::text::count;
use agentd_daemon::credential_problems;
use agentd_engine::podman::{Finding, Podman, Verdict};
use anyhow::Result;
use serde_json::json;

use super::arguments::{Format, Schedule};
use super::{Failure, print, print_json, render, tell, trial};

/// The first with `GIT_CONFIG_COUNT` that also refuses to follow a link named `.gitignore`.
const OLDEST_GIT: (u32, u32) = (2, 32);

pub fn check(file: &ConfigFile, format: Format) -> Result<()> {
    let config = file.load().inspect_err(|error| {
        if let Some(failure) = error.downcast_ref::<Failure>().filter(|_| format.json) {
            let problems = if failure.details.is_empty() {
                std::slice::from_ref(&failure.message)
            } else {
                &failure.details
            };
            let _ = print_json(&json!({ "ok": false, "problems": problems }));
        }
    })?;
    let warnings = credential_problems(&config);
    if format.json {
        let profiles: Vec<_> = config.profiles.iter().map(|profile| &profile.name).collect();
        return print_json(&json!({ "ok": true, "profiles": profiles, "warnings": warnings }));
    }
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    print(format!(
        "{} is valid, with {}.",
        file.path.display(),
        count(config.profiles.len(), "profile")
    ))
}

pub fn schedule(
    config: &Config,
    Schedule { profile, after, count, format }: Schedule,
) -> Result<()> {
    let profiles: Vec<&Profile> = match &profile {
        Some(name) => vec![config.profile(name).map_err(Failure::usage)?],
        None => config.profiles.iter().filter(|profile| profile.schedule.is_some()).collect(),
    };
    let after = after.unwrap_or_else(crate::now).utc();
    let fires = |profile: &Profile| -> Vec<String> {
        let fires = profile.schedule.iter().flat_map(|schedule| schedule.fires_after(after));
        fires.take(count as usize).map(|time| time.to_rfc3339()).collect()
    };
    if format.json {
        return print_json(
            &profiles
                .iter()
                .map(|profile| json!({ "profile": profile.name, "next": fires(profile) }))
                .collect::<Vec<_>>(),
        );
    }
    if profiles.is_empty() {
        return print("No profile has a schedule.");
    }
    let mut rows = vec![["PROFILE", "SCHEDULE", "NEXT"].map(String::from)];
    for profile in profiles {
        let mut fires = fires(profile).into_iter();
        let expression = profile.schedule.as_ref().map_or("none", |schedule| schedule.expression());
        rows.push([
            profile.name.to_string(),
            expression.into(),
            fires.next().unwrap_or("never".into()),
        ]);
        rows.extend(fires.map(|time| [String::new(), String::new(), time]));
    }
    print(render::table(rows))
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
    let podman = agentd_engine::podman::guest::for_command(&config);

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

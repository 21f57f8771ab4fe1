//! Checks a request for a run, and makes a session of it.

use agentd_config::Profile;
use agentd_core::names::{InputName, SessionId};
use agentd_core::publish::{Publish, branch_of};
use agentd_core::secret::{MAX_VARIABLE_BYTES, check_variable_text};
use agentd_core::summary::{Summary, Trigger};
use agentd_core::task::{Allowance, Membership};
use agentd_core::units::{Timestamp, parse_timeout};
use agentd_protocol::api::{RunRequest, check_input_size};

const MAX_WORK_UNIT_BYTES: usize = 1000;
const MAX_TITLE_CHARACTERS: usize = 300;

/// The session that `request` asks of `profile`, or what is wrong with the request.
pub fn summarize(
    request: &RunRequest,
    profile: &Profile,
    trigger: Trigger,
    session_id: SessionId,
    now: Timestamp,
) -> Result<Summary, String> {
    let name = &profile.name;
    let repo_url = request.repo.as_ref().or(profile.repo.as_ref()).ok_or_else(|| {
        format!(
            "profile {name} has no repo; give one (agentd run {name} REPO), or set repo in \
                 the config"
        )
    })?;
    for (what, text, limit) in [
        ("the request", &request.request, MAX_VARIABLE_BYTES),
        ("the work unit", &request.work_unit, MAX_WORK_UNIT_BYTES),
    ] {
        let text = text.as_deref().unwrap_or_default();
        check_variable_text(text, limit).map_err(|problem| format!("{what} {problem}"))?;
    }
    let is_given =
        |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
    let has_task =
        [&request.request, &request.work_unit, &profile.request].into_iter().any(is_given)
            || !request.inputs.is_empty()
            || profile.methodology_dir.is_some();
    if profile.agent.is_some() && !has_task {
        return Err(format!("the agent of profile {name} has no task; give one with --request"));
    }
    let timeout = request.timeout.as_deref().map_or(Ok(profile.timeout), parse_timeout)?;
    let task = Membership {
        task_id: Some(session_id),
        title: request.title.as_deref().map(checked_title).transpose()?,
        allowance: Some(Allowance::fresh(now, timeout.as_secs_f64(), request.attended)),
        ..Membership::default()
    };
    let mut summary = Summary {
        session_id,
        profile: name.clone(),
        repo_url: repo_url.clone(),
        git_ref: request.git_ref.clone().or_else(|| profile.git_ref.clone()),
        work_unit: request.work_unit.clone(),
        request: request.request.clone().or_else(|| profile.request.clone()),
        inputs: input_names(request)?,
        trigger,
        parent: None,
        attempt: 1,
        retry_of: None,
        task,
        command: profile.command.clone(),
        agent: profile.agent.clone(),
        image: profile.base_image.clone(),
        credentials: profile.credential_names(),
        timeout_seconds: timeout.as_secs_f64(),
        limits: profile.limits,
        network: profile.network.clone(),
        budget: profile.budget,
        publish: profile.publish,
        queued_timestamp: now,
        start_timestamp: None,
        commit: None,
        branch: None,
        image_digest: None,
        methodology_digest: None,
        result: None,
        seal: None,
    };
    summary.task.title = Some(summary.title());
    if profile.forge.is_some() && profile.repo.as_ref() == Some(repo_url) {
        summary.task.pull_branch = Some(branch_of(name, session_id));
    } else if profile.publish == Publish::PullRequest {
        return Err(format!(
            "profile {name} opens pull requests on its own repo alone; give no other repository"
        ));
    }
    Ok(summary)
}

fn checked_title(text: &str) -> Result<String, String> {
    let title = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if !(1..=MAX_TITLE_CHARACTERS).contains(&title.chars().count()) {
        return Err(format!("a title has from 1 to {MAX_TITLE_CHARACTERS} characters"));
    }
    Ok(title)
}

fn input_names(request: &RunRequest) -> Result<Vec<InputName>, String> {
    check_input_size(
        request.inputs.len(),
        request.inputs.iter().map(|input| input.content.len() as u64).sum(),
    )?;
    let mut names: Vec<InputName> = request.inputs.iter().map(|input| input.name.clone()).collect();
    names.sort();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("two inputs are named {}; rename one", pair[0])),
        None => Ok(names),
    }
}

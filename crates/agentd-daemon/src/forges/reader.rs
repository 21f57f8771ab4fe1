//! Reads what the forge says of one thread. All of its text comes back masked.

use agentd_core::forge::{
    Check, CheckState, Comment, Facts, HeadFacts, IssueFacts, Pull, PullFacts, PullState, Subject,
    Thread,
};
use agentd_forge::Error;
use anyhow::Result;
use tokio::try_join;

use super::site::Site;

/// As many as a wake has room for.
const MOST_LOGS: usize = 8;

/// The issue comes first. If a merge has closed it, the pull request then shows that merge.
pub async fn read(site: Site<'_>, thread: &Thread, is_task_open: bool) -> Result<Facts> {
    let mut facts = Facts::default();
    if let Some(number) = thread.key.issue()
        && let Some(label) = thread.label(site.settings, is_task_open)
    {
        facts.issue = Some(read_issue(site, number, label, is_task_open).await?);
    }
    if let Some(pull) = thread.pull.as_ref().filter(|it| it.request.state != PullState::Merged) {
        facts.pull = Some(read_pull(site, pull.request.number).await?);
    }
    Ok(facts)
}

async fn read_issue(
    site: Site<'_>,
    number: u64,
    label: &str,
    is_task_open: bool,
) -> Result<IssueFacts> {
    let forge = site.forge();
    let blockers =
        async { if is_task_open { Ok(Vec::new()) } else { forge.blockers(number).await } };
    let (issue, comments, blockers) = tokio::join!(
        forge.issue(number, label),
        comments_on(site, Subject::Issue(number)),
        blockers
    );

    let label = label.to_owned();
    let Some(mut issue) = issue? else { return Ok(IssueFacts { label, ..IssueFacts::default() }) };
    issue.title = site.client.masker.text(&issue.title);
    issue.text = site.client.masker.text(&issue.text);
    Ok(IssueFacts { label, issue: Some(issue), comments: comments?, blockers: blockers? })
}

async fn read_pull(site: Site<'_>, number: u64) -> Result<PullFacts> {
    let Some(pull) = site.forge().pull(number).await? else { return Ok(PullFacts::default()) };
    let comments = comments_on(site, Subject::Pull(number)).await?;
    Ok(PullFacts { pull: Some(pull), comments, head: None })
}

/// Adds the checks and conflicts of the thread's pull request, if that is open.
pub async fn read_head(site: Site<'_>, thread: &Thread, facts: &mut Facts) -> Result<()> {
    let (Some(known), Some(facts)) = (&thread.pull, &mut facts.pull) else { return Ok(()) };
    let Some(Pull { state: PullState::Open, base, .. }) = &facts.pull else { return Ok(()) };

    // By the branch, because a pull request's own head lags behind a push.
    let forge = site.forge();
    let (commit, base_head) = try_join!(forge.head_of(&known.branch), forge.head_of(base))?;
    let Some(commit) = commit else { return Ok(()) };
    let checks = checks_of(site, &commit).await?;
    let mut head = HeadFacts { commit, checks, ..HeadFacts::default() };

    let failed = head.checks.iter().filter(|check| check.state == CheckState::Failed);
    for check in failed.take(MOST_LOGS) {
        if let Some(job) = check.job
            && let Some(log) = forge.log_end(job).await?
        {
            head.log_ends.insert(check.id.clone(), site.client.masker.text(&log));
        }
    }

    let is_tested = known.head.as_ref() == Some(&head.commit) && known.tested_base == base_head;
    // If git fails, the probe of the base tries again, and reports it.
    if !is_tested && let Ok(conflicts) = site.conflicts(&[&known.branch], base).await {
        head.tested_base = base_head;
        head.conflicts = conflicts.concat();
    }
    facts.head = Some(head);
    Ok(())
}

/// A token that may not read checks must not keep reviews from the task. `doctor` tells of it.
pub async fn checks_of(site: Site<'_>, commit: &str) -> Result<Vec<Check>> {
    let mut checks = match site.forge().checks(commit).await {
        Err(Error::Refused(cause)) => {
            tracing::debug!(event = "forge.no_checks", cause, "the checks cannot be read");
            Vec::new()
        }
        checks => checks?,
    };
    for check in &mut checks {
        check.description = site.client.masker.text(&check.description);
    }
    Ok(checks)
}

async fn comments_on(site: Site<'_>, subject: Subject) -> Result<Vec<Comment>> {
    let mut comments = site.forge().comments(subject).await?;
    for comment in &mut comments {
        comment.text = site.client.masker.text(&comment.text);
    }
    Ok(comments)
}

//! Reads what the forge says of one thread. All of its text comes back masked.

use agentd_core::forge::{
    Check, CheckState, Comment, Facts, IssueFacts, PullFacts, PullState, Standing, Subject, Thread,
    ThreadPull,
};
use agentd_forge::Error;
use anyhow::Result;
use tokio::try_join;

use super::site::Site;

/// As many as a wake has room for.
const MOST_LOGS: usize = 8;

/// The issue comes first. If a merge has closed it, the pull request then shows that merge.
pub async fn read(site: Site<'_>, thread: &Thread, standing: Option<&Standing>) -> Result<Facts> {
    let progress = standing.map(|standing| &standing.progress);
    let is_task_open = progress.is_some_and(|progress| !progress.has_ended());
    let mut facts = Facts::default();

    if let Some(number) = thread.key.issue()
        && let Some(label) = thread.label(site.settings, is_task_open)
    {
        facts.issue = Some(read_issue(site, number, label, is_task_open).await?);
    }
    if let Some(pull) = thread.pull.as_ref().filter(|it| it.request.state != PullState::Merged) {
        let is_in_review = progress.is_some_and(|progress| progress.is_in_review());
        facts.pull = Some(read_pull(site, pull, is_in_review).await?);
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

async fn read_pull(site: Site<'_>, known: &ThreadPull, is_in_review: bool) -> Result<PullFacts> {
    let (forge, number) = (site.forge(), known.request.number);
    let Some(pull) = forge.pull(number).await? else { return Ok(PullFacts::default()) };
    let comments = comments_on(site, Subject::Pull(number)).await?;
    let mut facts = PullFacts { pull: Some(pull.clone()), comments, ..PullFacts::default() };
    if pull.state != PullState::Open || !is_in_review {
        return Ok(facts);
    }

    // By the branch, because a pull request's own head lags behind a push.
    (facts.head, facts.base_head) =
        try_join!(forge.head_of(&known.branch), forge.head_of(&pull.base))?;
    let Some(head) = &facts.head else { return Ok(facts) };

    facts.checks = checks_of(site, head).await?;
    let failed = facts.checks.iter().filter(|check| check.state == CheckState::Failed);
    for check in failed.take(MOST_LOGS) {
        if let Some(job) = check.job
            && let Some(log) = forge.log_end(job).await?
        {
            facts.log_ends.insert(check.id.clone(), site.client.masker.text(&log));
        }
    }

    if (&facts.head, &facts.base_head) != (&known.head, &known.tested_base) {
        facts.conflicts = site.conflicts(&[&known.branch], &pull.base).await?.concat();
    }
    Ok(facts)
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

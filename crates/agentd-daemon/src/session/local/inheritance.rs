//! Finds out whose work a session has in its clone.

use std::collections::BTreeSet;

use agentd_config::Config;
use agentd_core::mask::Masker;
use agentd_core::names::{SessionId, VariableName};
use agentd_core::publish::{Giver, Inheritance};
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Summary;
use agentd_core::talk::TalkEvent;
use agentd_host::blocking;
use anyhow::{Context, Result};

use crate::credentials;
use crate::live::InheritedSecrets;
use crate::store::ledger::Ledger;
use crate::store::records::Records;

pub async fn of(summary: &Summary, records: &Records, ledger: &Ledger) -> Result<Inheritance> {
    let mut inheritance = Inheritance::default();
    if let Some((_, earlier)) = ledger.lineage(summary.parent).await?.pop() {
        match earlier.as_ref().and_then(Giver::of) {
            Some(giver) => {
                let kept = giver.changes.kept_checkout.as_ref();
                // In doubt the work is withheld.
                let is_whole = kept.is_none_or(|it| agentd_git::is_restorable(it).unwrap_or(false));
                inheritance.carry_on(giver, is_whole);
            }
            None => inheritance.take_unknown(),
        }
    }
    if let Some(handover) = &summary.task.handover {
        inheritance.take_from_parent(handover);
    }
    if !summary.task.conflicts.is_empty() {
        inheritance.expect_markers();
    }

    let mut givers = children_taken_by(summary, records).await?;
    givers.extend(&summary.task.merged);
    for id in givers {
        let other = ledger.lineage(Some(id)).await?.pop().and_then(|(_, other)| other);
        match other.as_ref().and_then(|other| Some((other, Giver::of(other)?))) {
            Some((other, giver)) => {
                inheritance.take(giver);
                inheritance.note_branch_of(other);
                if let Some(result) = &other.result
                    && summary.task.merged.contains(&id)
                {
                    inheritance.note_predecessor(giver, result.ending.outcome);
                }
            }
            None => inheritance.take_unknown(),
        }
    }
    Ok(inheritance)
}

pub async fn secrets(
    summary: &Summary,
    records: &Records,
    ledger: &Ledger,
    config: &Config,
) -> Result<InheritedSecrets> {
    let inheritance = of(summary, records, ledger).await?;
    let possible = possible_secrets(&inheritance, summary, records, config).await?;

    let mut for_init = Vec::new();
    for secret in &possible {
        if inheritance.holds(&records.chain.fingerprint(&secret.value)?)
            && is_given_to_sessions(secret, config).await
        {
            for_init.push(secret.clone());
        }
    }
    Ok(InheritedSecrets { possible, for_init })
}

/// Another profile's value of the same name counts only while fingerprints cannot rule it out.
async fn possible_secrets(
    inheritance: &Inheritance,
    taker: &Summary,
    records: &Records,
    config: &Config,
) -> Result<Vec<NamedSecret>> {
    let named = secrets_named(&inheritance.credentials, config, taker).await;
    let fingerprints = named.iter().map(|secret| records.chain.fingerprint(&secret.value));
    let fingerprints: Vec<String> = fingerprints.collect::<Result<_>>()?;
    if !inheritance.is_covered_by(&fingerprints) {
        return Ok(named);
    }

    let found = named.into_iter().zip(&fingerprints).filter(|(_, it)| inheritance.holds(it));
    Ok(found.map(|(secret, _)| secret).collect())
}

/// A brokered value or a clone token enters no container, not even to be masked.
async fn is_given_to_sessions(secret: &NamedSecret, config: &Config) -> bool {
    for credential in config.profiles.iter().flat_map(|profile| &profile.credentials) {
        if credential.name == secret.name
            && credential.hosts.is_empty()
            && credentials::read(credential, &config.folder).await.is_ok_and(|it| it == *secret)
        {
            return true;
        }
    }
    false
}

/// For a save. The masker has the session's `own` values, and those that have come with the work.
pub async fn with_masker(
    summary: &Summary,
    records: &Records,
    ledger: &Ledger,
    config: &Config,
    own: &Masker,
) -> Result<(Inheritance, Masker)> {
    let mut inheritance = of(summary, records, ledger).await?;
    let masker = own.with(&possible_secrets(&inheritance, summary, records, config).await?);

    let identify = |it: &NamedSecret| Ok((it.name.clone(), records.chain.fingerprint(&it.value)?));
    inheritance.know(masker.secrets().iter().map(identify).collect::<Result<_>>()?);
    Ok((inheritance, masker))
}

async fn children_taken_by(summary: &Summary, records: &Records) -> Result<BTreeSet<SessionId>> {
    let taken = |event| match event {
        TalkEvent::TookWork { session_id } => Some(session_id),
        _ => None,
    };
    let record = records.of(summary);
    let reading = blocking(move || record.try_logged().map(|all| all.filter_map(taken).collect()));
    reading.await.context("cannot read events.jsonl")
}

/// The values that these names have now, in any profile. The work may have come a long way, and
/// no record says whose credential it was. One that cannot be read is left out.
pub async fn secrets_named(
    names: &BTreeSet<VariableName>,
    config: &Config,
    taker: &Summary,
) -> Vec<NamedSecret> {
    let mut secrets = Vec::new();
    if names.is_empty() {
        return secrets;
    }

    for profile in &config.profiles {
        for credential in profile.credentials.iter().filter(|it| names.contains(&it.name)) {
            secrets.extend(credentials::read(credential, &config.folder).await);
        }
        let token = credentials::repo_token(profile, &taker.repo_url);
        secrets.extend(token.filter(|token| names.contains(&token.name)));
    }
    secrets
}

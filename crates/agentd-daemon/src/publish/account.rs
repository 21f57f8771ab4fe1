//! What a reviewer is told of a sealed session, from the ledger and its record.

use agentd_core::forge::Account;
use agentd_core::mask::Masker;
use agentd_core::metering::Usage;
use agentd_core::summary::{Masking, Summary};
use anyhow::{Context, Result};

use crate::store::ledger::Entry;
use crate::store::records::Records;

/// `tree` has the sessions of the task's whole tree.
pub fn account_of(
    sealed: &Summary,
    tree: &[Entry],
    records: &Records,
    masker: &Masker,
) -> Result<Account> {
    let result = sealed.result.as_ref().context("the session has not ended")?;
    let task = sealed.task_id();

    let mut usage = Usage::default();
    for Entry { summary, .. } in tree {
        if let Some(other) = &summary.result
            && other.end_timestamp <= result.end_timestamp
            && (summary.task_id() == task || summary.task.ancestors.contains(&task))
        {
            usage.merge(&other.activity.usage);
        }
    }

    let proposal = result.proposal.as_ref().filter(|_| result.masking != Masking::Incomplete);
    let mask_all = |words: &Vec<String>| words.iter().map(|word| masker.text(word)).collect();
    Ok(Account {
        session_id: sealed.session_id,
        title: proposal.and_then(|it| it.title.as_deref()).map(|title| masker.text(title)),
        summary: proposal.map(|it| masker.text(&it.summary)).unwrap_or_default(),
        verified_by: result.verified_by.as_ref().map(mask_all),
        usage,
        seal_digest: records.of(sealed).seal_digest()?,
    })
}

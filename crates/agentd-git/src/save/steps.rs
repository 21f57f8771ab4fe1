//! A save from start to end.

use std::fs;

use agentd_core::names::{GitRef, SessionId};
use agentd_core::summary::{Changes, SavedRef};
use agentd_host::blocking;
use anyhow::Result;

use super::commits::Tips;
use super::context::SaveContext;
use super::export;
use super::gather::Gather;
use super::limits::in_time;
use super::omissions::Omissions;
use super::request::{SaveRequest, Saved};
use super::source::Access;
use super::{boundary, checkpoint, snapshot};
use crate::layout::{Layout, remove_folder};

/// What has reached the bundle.
#[derive(Default)]
struct Work {
    changes: Changes,
    adds_conflict_markers: bool,
}

pub async fn save(layout: &Layout, access: Access, request: &SaveRequest) -> Saved {
    let mut omissions = Omissions::default();
    let result = in_time(save_work(layout, &access, request, &mut omissions)).await;
    let Work { changes, adds_conflict_markers } = result.unwrap_or_else(|error| {
        omissions.fail("the work could not be saved", &error);
        Work::default()
    });

    if changes.refs.is_empty() {
        for file in [&request.patch, &request.other_patch, &request.bundle] {
            let _ = fs::remove_file(file);
        }
    }
    // It may be what has filled the disk, on which the record has yet to be sealed.
    let _ = remove_folder(&access.scratch(layout)).await;

    let missing_parts = omissions.missing_parts();
    let Omissions { left_out, reasons_to_keep, shortage, .. } = omissions;
    Saved { changes, left_out, reasons_to_keep, missing_parts, shortage, adds_conflict_markers }
}

async fn save_work(
    layout: &Layout,
    access: &Access,
    request: &SaveRequest,
    omissions: &mut Omissions,
) -> Result<Work> {
    let scope = &request.scope;
    let (context, tips) = match boundary::standing_checkpoint(layout)? {
        Some(checkpoint) => {
            let (layout, access, budget) = (layout.clone(), access.clone(), scope.budget);
            let context = blocking(move || SaveContext::set_up(layout, access, Vec::new(), budget));
            let context = context.await?;

            checkpoint::load_objects(&context, checkpoint.before).await?;
            omissions.merge(checkpoint.omissions);

            let mut tips = checkpoint.tips;
            for tip in tips.head.iter_mut().chain(&mut tips.others).filter(|it| it.is_snapshot) {
                tip.commit = snapshot::reword(&context, &tip.commit, &scope.message).await?;
            }
            (context, tips)
        }
        None => Gather { layout, access, scope }.run(omissions).await?,
    };

    let mut changes = Changes { unfinished: tips.unfinished, ..Changes::default() };
    changes.refs = name_refs(request, tips);
    if changes.refs.is_empty() {
        return Ok(Work { changes, adds_conflict_markers: false });
    }

    let exported = export::write(&context, request, &changes.refs).await?;
    changes.files = exported.files;
    changes.credentials_found = exported.credentials_found;
    Ok(Work { changes, adds_conflict_markers: exported.adds_conflict_markers })
}

fn name_refs(request: &SaveRequest, Tips { head, others, .. }: Tips) -> Vec<SavedRef> {
    let has_head = head.is_some();
    let mut refs = Vec::new();
    for (index, tip) in head.into_iter().chain(others).enumerate() {
        // A masked name is still a valid one.
        let source =
            request.masker.text(&tip.source).replace("[masked:", "masked-").replace(']', "");
        let checked_out = index == 0 && has_head;
        refs.push(SavedRef {
            name: branch_name(request.scope.session_id, index, &source),
            set_aside: !checked_out && request.scope.taken.sets_aside(&tip.source, &tip.commit),
            commit: tip.commit,
            source,
            checked_out,
            snapshot: tip.is_snapshot,
        });
    }
    refs
}

/// The first is `agentd/ID`: the checked-out work, or failing that the first other.
fn branch_name(id: SessionId, index: usize, source: &str) -> String {
    if index == 0 {
        return format!("agentd/{id}");
    }

    let short = source.trim_start_matches("refs/heads/");
    let suffix = short.replace("@{", "-").replace('}', "").replace('/', "-");
    let name = format!("agentd/{id}-{index}-{suffix}");
    if name.parse::<GitRef>().is_ok() { name } else { format!("agentd/{id}-{index}") }
}

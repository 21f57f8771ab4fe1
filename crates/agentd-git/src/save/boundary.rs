//! Notes how the clone stands before each step, so that only the command's changes are work.
//!
//! | Last boundary | The work is |
//! |---|---|
//! | Before `precheck` | That checkpoint |
//! | Before the command | The clone, without the leavings of `precheck` |
//! | Before `verify` | That checkpoint |

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::report::Step;
use agentd_host::{blocking, file};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, read_json, write_json};
use super::commits;
use super::fingerprint::{Fingerprint, Fingerprinter};
use super::gather::{Gather, tracked_in};
use super::leavings::Leavings;
use super::limits::in_time;
use super::omissions::Omissions;
use super::request::Scope;
use super::scan::Scan;
use super::source::Access;
use crate::layout::{Layout, remove_folder};
use crate::shortage::Shortage;

/// The checkpoint that is the session's work, while the clone is not.
pub fn standing_checkpoint(layout: &Layout) -> Result<Option<Checkpoint>> {
    let before_verify = Checkpoint::load(layout, Step::Verify)?;
    if before_verify.is_some() || Leavings::path(layout).try_exists()? {
        return Ok(before_verify);
    }
    Checkpoint::load(layout, Step::Precheck)
}

/// If the clone cannot be read now, the save will take it as it is at the end, so that no work is
/// lost. The inner error says why. After the outer one, `next` must not begin.
pub async fn reach_boundary(layout: &Layout, scope: &Scope, next: Step) -> Result<Result<()>> {
    match fs::create_dir(layout.boundaries()) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        created => created.and_then(|()| file::sync(&layout.root))?,
    }

    let gather = Gather { layout, access: &Access::Live(layout.scratch()), scope };
    let noted = match next {
        Step::Precheck => in_time(before_precheck(&gather)).await,
        Step::Command => in_time(after_precheck(&gather)).await,
        Step::Verify => in_time(store_checkpoint(&gather, next)).await,
    };
    let _ = remove_folder(&layout.scratch()).await;

    if next == Step::Command && noted.is_err() {
        write_json(Leavings::path(layout), &Leavings::default()).await?;
    }
    Ok(noted)
}

async fn before_precheck(gather: &Gather<'_>) -> Result<()> {
    let survey = Survey::take(gather, BTreeSet::new()).await?;
    write_json(Survey::path(gather.layout), &survey).await?;
    store_checkpoint(gather, Step::Precheck).await
}

async fn after_precheck(gather: &Gather<'_>) -> Result<()> {
    let layout = gather.layout;
    let start = Checkpoint::load(layout, Step::Precheck)?;
    let Some((start, before)) = start.zip(read_json::<Survey>(&Survey::path(layout))?) else {
        return Ok(());
    };

    let earlier: HashMap<_, _> = before.files.into_iter().collect();
    let Survey { mut files, mut refs, .. } =
        Survey::take(gather, earlier.keys().cloned().collect()).await?;
    files.retain(|(path, now)| {
        // The checkpoint could not put such a file back.
        let is_unsaved = path.to_str().is_some_and(|path| start.omissions.parts.contains(path));
        earlier.get(path) != Some(now) && !is_unsaved
    });
    refs.retain(|name, id| {
        !before.refs.contains_key(name) && !before.refs.values().any(|known| known == id)
    });

    let earlier_files = start.tips.head.map(|tip| tip.commit).or(before.head.clone());
    let leavings = Leavings { files, refs, earlier_head: before.head, earlier_files };
    write_json(Leavings::path(layout), &leavings).await
}

async fn store_checkpoint(gather: &Gather<'_>, before: Step) -> Result<()> {
    let mut omissions = Omissions::default();
    let (context, tips) = gather.run(&mut omissions).await?;
    if omissions.has_failed {
        return Err(Shortage::error(omissions.shortage, omissions.reasons_to_keep.join("; ")));
    }
    Checkpoint { before, tips, omissions }.store(&context).await
}

/// How the main working tree differs from the fresh clone.
#[derive(Serialize, Deserialize)]
struct Survey {
    files: Vec<(OsString, Fingerprint)>,
    refs: BTreeMap<String, String>,
    head: Option<String>,
}

impl Survey {
    fn path(layout: &Layout) -> PathBuf {
        layout.boundaries().join("survey.json")
    }

    /// It covers `paths` in any case.
    async fn take(gather: &Gather<'_>, mut paths: BTreeSet<OsString>) -> Result<Self> {
        let mut omissions = Omissions::default();
        let (top, start) = gather.open(&mut omissions).await?;
        ensure!(!omissions.has_failed, "{}", omissions.reasons_to_keep.join("; "));
        let scan = Scan::of(&top, &start, tracked_in(&top, &start).await?).await?;

        let files = start.paths.iter().filter(|(_, submodule)| submodule.is_none());
        paths.extend(files.map(|(path, _)| path).filter(|it| !scan.present.contains(*it)).cloned());
        paths.extend(scan.changed.into_iter().map(|file| file.path.into_os_string()));
        paths.extend(scan.nested.into_iter().map(PathBuf::into_os_string));

        let source = Arc::clone(&top.context.source);
        let files = blocking(move || {
            let mut fingerprinter = Fingerprinter::new(&source);
            let of = |path: OsString| fingerprinter.take(path.as_ref()).map(|it| (path, it));
            paths.into_iter().map(of).collect::<io::Result<_>>()
        });
        let head = commits::read_head(&top.context.origin, &top.git_folder)?.commit;
        Ok(Self { files: files.await?, refs: top.git_folder.refs.clone(), head })
    }
}

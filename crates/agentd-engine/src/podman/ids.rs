//! The ids that a session has on the host.
//!
//! A rootless daemon's sessions have the daemon's. Root's get a spare id: under their own, usually
//! 1000, whoever has that account could read their credentials in `/proc`.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use agentd_core::accounts::ids;
use agentd_core::container::User;

use anyhow::{Context, Result};
use nix::unistd::{self, Gid, Uid};
use serde_json::{Value, json};

/// A root daemon's view of the machine's ids.
pub struct SpareId {
    /// Serves as both the uid and the gid.
    id: u32,
    uids: Vec<Range<u32>>,
    gids: Vec<Range<u32>>,
}

impl SpareId {
    /// `None` for a rootless daemon.
    pub fn get() -> Result<Option<&'static Self>> {
        static FOUND: LazyLock<Option<SpareId>> = LazyLock::new(SpareId::find);
        if !agentd_host::is_root() {
            return Ok(None);
        }
        FOUND.as_ref().map(Some).context(
            "every id that sessions could run under belongs to an account; run the daemon as a \
             user other than root",
        )
    }

    fn find() -> Option<Self> {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let uids = ids::mapped(&read("/proc/self/uid_map"));
        let gids = ids::mapped(&read("/proc/self/gid_map"));
        let lent = ids::subordinate(&(read("/etc/subuid") + "\n" + &read("/etc/subgid")));

        let id = ids::spare(&uids, &gids, &lent, has_account)?;
        Some(Self { id, uids, gids })
    }

    /// A user namespace in which only the session's user differs from the host.
    pub fn mappings(&self, user: &User) -> Value {
        let map = |ranges, own| -> Vec<Value> {
            let describe = |ids::Mapping { inside, outside, count }| json!({ "container_id": inside, "host_id": outside, "size": count });
            ids::swapped(ranges, own, self.id).into_iter().map(describe).collect()
        };
        json!({ "UIDMap": map(&self.uids, user.uid), "GIDMap": map(&self.gids, user.gid) })
    }
}

fn has_account(id: u32) -> bool {
    matches!(unistd::User::from_uid(Uid::from_raw(id)), Ok(Some(_)))
        || matches!(unistd::Group::from_gid(Gid::from_raw(id)), Ok(Some(_)))
}

/// The uid and gid to give a session's files to, or `None` if the daemon's own serve.
pub fn owner_of_files() -> Result<Option<(u32, u32)>> {
    Ok(SpareId::get()?.map(|spare| (spare.id, spare.id)))
}

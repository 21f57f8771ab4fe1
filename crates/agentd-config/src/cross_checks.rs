//! What the checks across tables need, kept even from a profile that has other problems.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentd_core::metering::Prices;
use agentd_core::names::ProfileName;

use crate::inbox::Presence;
use crate::reader::Location;

#[derive(Default)]
pub struct CrossChecks {
    /// Each profile's name with its line.
    pub names: BTreeMap<ProfileName, usize>,
    /// The profiles that `spawn` names.
    pub spawned: Vec<(Location, ProfileName)>,
    /// Host paths that sessions can read.
    pub shared_paths: Vec<(Location, PathBuf)>,
    pub secret_files: Vec<PathBuf>,
    /// A budget in dollars needs them.
    pub prices: Prices,
    /// A webhook needs one.
    pub has_port: bool,
    pub inbox: Presence,
    /// Each repository's labels that start tasks, with their lines.
    pub labels: BTreeMap<String, usize>,
}

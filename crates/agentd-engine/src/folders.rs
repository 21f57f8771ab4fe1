//! The daemon's side of each volume.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agentd_core::names::SessionId;

use crate::plan::Volume;

/// Which folder holds each volume of each session. An engine is given this when it is made. One on
/// this machine can mount the folders; one on another copies from and to them.
#[derive(Clone, Default)]
pub struct Folders(Arc<Mutex<HashMap<SessionId, HashMap<Volume, PathBuf>>>>);

impl Folders {
    pub fn insert(&self, id: SessionId, volume: Volume, folder: PathBuf) {
        self.0.lock().unwrap().entry(id).or_default().insert(volume, folder);
    }

    pub fn get(&self, id: SessionId, volume: Volume) -> Option<PathBuf> {
        self.0.lock().unwrap().get(&id)?.get(&volume).cloned()
    }

    pub fn forget(&self, id: SessionId) {
        self.0.lock().unwrap().remove(&id);
    }
}

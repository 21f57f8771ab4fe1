//! The machine on which the config is read.

use std::path::{Component, Path, PathBuf};

/// What reading a config needs to know of the machine.
pub struct Host {
    /// The config file's folder, as an absolute path.
    pub folder: PathBuf,
    pub home: PathBuf,
    pub state_home: PathBuf,
    /// `$XDG_RUNTIME_DIR`, or `/run` for root.
    pub runtime_dir: PathBuf,
    /// The path without links, or `None` if it does not exist.
    pub real_path: fn(&Path) -> Option<PathBuf>,
    pub is_folder: fn(&Path) -> bool,
}

impl Host {
    /// A path as the config means it. `..` stays, because a link may stand before it.
    pub(crate) fn absolute(&self, text: &str) -> PathBuf {
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.folder.join(text),
        };
        path.components().collect()
    }

    pub(crate) fn path(&self, text: &str) -> Result<PathBuf, String> {
        match text.trim() {
            "" => Err("a path cannot be empty".into()),
            text => Ok(self.absolute(text)),
        }
    }

    /// A program named by a path is found like any other path of the config.
    pub(crate) fn command(&self, mut words: Vec<String>) -> Vec<String> {
        if words[0].contains('/') {
            words[0] = self.absolute(&words[0]).display().to_string();
        }
        words
    }

    /// Like `real_path`, for a path whose end may not exist yet.
    pub(crate) fn resolved(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => {
                    resolved.pop();
                }
                part => resolved.push(part),
            }
            resolved = (self.real_path)(&resolved).unwrap_or(resolved);
        }
        resolved
    }
}

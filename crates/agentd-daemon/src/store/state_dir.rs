//! The daemon's private folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentd_core::names::SessionId;
use agentd_git::Workspace;
use agentd_host::{blocking, file, tree};
use tokio::sync::Notify;
use tokio::time::sleep;

#[derive(Clone)]
pub struct StateDir {
    root: PathBuf,
    emptying: Arc<Mutex<()>>,
    discarded: Arc<Notify>,
}

/// What a session has on the host until it is sealed.
#[derive(Clone)]
pub struct SessionDir(pub PathBuf);

impl StateDir {
    pub fn create(root: &Path) -> io::Result<Self> {
        file::set_mode(root, 0o700)?;
        let state = Self { root: root.into(), emptying: Arc::default(), discarded: Arc::default() };
        for folder in [state.sessions(), state.trash(), state.delayed_pushes()] {
            fs::create_dir_all(folder)?;
        }
        Ok(state)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn ledger(&self) -> PathBuf {
        self.root.join("ledger.sqlite")
    }

    pub fn paused(&self) -> PathBuf {
        self.root.join("paused.json")
    }

    pub fn outages(&self) -> PathBuf {
        self.root.join("outages.json")
    }

    pub fn web_token(&self) -> PathBuf {
        self.root.join("web-token")
    }

    pub fn delayed_pushes(&self) -> PathBuf {
        self.root.join("pushes")
    }

    pub fn mailboxes(&self) -> PathBuf {
        self.root.join("mailboxes")
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn guests(&self) -> PathBuf {
        self.root.join("guest")
    }

    pub fn sessions(&self) -> PathBuf {
        self.root.join("sessions")
    }

    pub fn session(&self, id: SessionId) -> SessionDir {
        SessionDir(self.sessions().join(id.to_string()))
    }

    pub fn kept_checkout(&self, id: SessionId) -> PathBuf {
        self.root.join("kept").join(id.to_string())
    }

    pub fn trash(&self) -> PathBuf {
        self.root.join("trash")
    }

    /// Takes `path` away at once, and deletes it in the background.
    pub fn discard(&self, path: &Path) -> io::Result<()> {
        if file::optional(fs::rename(path, self.trash().join(SessionId::new_v4().to_string())))?
            .is_some()
        {
            self.discarded.notify_one();
        }
        Ok(())
    }

    pub fn discard_all_in(
        &self,
        folder: &Path,
        is_unwanted: impl Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        paths.filter(|path| is_unwanted(path)).try_for_each(|path| self.discard(&path))
    }

    /// Deletes what is discarded.
    pub async fn keep_tidy(self) {
        loop {
            self.discarded.notified().await;
            // A session's clients come first, and so does the rest of a burst of sessions.
            for _ in 0..50 {
                sleep(Duration::from_millis(50)).await;
                if fs::read_dir(self.sessions()).is_ok_and(|mut all| all.next().is_none()) {
                    break;
                }
            }
            self.empty_trash().await;
            crate::memory::note_work();
        }
    }

    pub async fn empty_trash(&self) {
        let state = self.clone();
        blocking(move || {
            let _turn = state.emptying.lock().unwrap();
            for path in fs::read_dir(state.trash())
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
            {
                if let Err(error) = tree::remove(&path) {
                    tracing::warn!(
                        event = "daemon.not_deleted", path = ?path, %error,
                        "cannot delete a temporary folder"
                    );
                }
            }
        })
        .await;
    }
}

impl SessionDir {
    /// A copy of the queue's entry, from which a lost ledger is rebuilt.
    pub fn request(&self) -> PathBuf {
        self.0.join("request.json")
    }

    pub fn stop_request(&self) -> PathBuf {
        self.0.join("stopped-by")
    }

    pub fn inputs(&self) -> PathBuf {
        self.0.join("input")
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::at(self.work())
    }

    /// Mounted in the container.
    pub fn link(&self) -> PathBuf {
        self.0.join("link")
    }

    /// What has been deleted from `runa/`, in case the teardown is interrupted.
    pub fn left_out(&self) -> PathBuf {
        self.0.join("left-out.json")
    }
}

//! What is remembered of one profile's forge. It outlasts the records, and a rebuild of the ledger.
//!
//! ```text
//! cursor.json    from when on the forge is asked for its changes
//! active/KEY     a thread, which moves to dormant/ once nothing more is expected of it
//! pulls/NUMBER   the key of a pull request's thread
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use agentd_core::forge::{Key, Location, Thread};
use agentd_core::names::ProfileName;
use agentd_core::text::short_digest;
use agentd_core::units::Timestamp;
use agentd_host::{blocking, file};
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::state_dir::StateDir;

const VERSION: u32 = 1;

#[derive(Clone)]
pub struct ThreadStore(PathBuf);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub time: Timestamp,
    /// The label and the senders. With others, issues may count that were passed over.
    pub looked_for: String,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    content: T,
}

impl ThreadStore {
    /// Only the repository's path counts, so that a forge can move to another address.
    pub fn of(state: &StateDir, profile: &ProfileName, location: &Location) -> Self {
        let repository = format!("{} {}", location.kind, location.path.to_lowercase());
        let name = format!("{profile}.{}", short_digest(repository.as_bytes()));
        Self(state.root().join("forges").join(name))
    }

    /// One that cannot be read is left where it is, and fails when it is asked for by its key.
    pub async fn active(&self) -> Result<Vec<Thread>> {
        let folder = self.0.join("active");
        blocking(move || {
            let mut threads = Vec::new();
            for entry in file::optional(fs::read_dir(folder))?.into_iter().flatten() {
                let path = entry?.path();
                if path.extension().is_none_or(|extension| extension != "json") {
                    continue;
                }
                match read(&path) {
                    Ok(thread) => threads.extend(thread),
                    Err(error) if error.is::<std::io::Error>() => return Err(error),
                    Err(error) => tracing::error!(event = "forge.unreadable", "{error:#}"),
                }
            }
            Ok(threads)
        })
        .await
    }

    pub fn has(&self, key: Key) -> bool {
        self.path("active", key).exists() || self.path("dormant", key).exists()
    }

    pub fn get(&self, key: Key) -> Result<Option<Thread>> {
        match read(&self.path("active", key))? {
            Some(thread) => Ok(Some(thread)),
            None => read(&self.path("dormant", key)),
        }
    }

    pub fn key_of_pull(&self, number: u64) -> Result<Option<Key>> {
        read(&self.pull_path(number))
    }

    /// The file moves by rename, so there is never a second one.
    pub async fn put(&self, thread: Thread) -> Result<()> {
        let store = self.clone();
        blocking(move || {
            let active = store.path("active", thread.key);
            let dormant = store.path("dormant", thread.key);
            for folder in ["active", "dormant", "pulls"] {
                fs::create_dir_all(store.0.join(folder))?;
            }
            let pull_path = thread.pull.as_ref().map(|pull| store.pull_path(pull.request.number));
            if let Some(path) = pull_path.filter(|path| !path.exists()) {
                write(&path, &thread.key)?;
            }

            file::optional(fs::rename(&dormant, &active))?;
            write(&active, &thread)?;
            if thread.is_dormant() {
                fs::rename(&active, &dormant)?;
            }
            anyhow::Ok(())
        })
        .await
        .context("cannot write to the state folder")
    }

    /// Without one, the forge is read as at first use, which loses nothing.
    pub fn cursor(&self) -> Option<Cursor> {
        read(&self.0.join("cursor.json")).ok()?
    }

    pub async fn put_cursor(&self, cursor: Cursor) -> Result<()> {
        let folder = self.0.clone();
        let writing = blocking(move || {
            fs::create_dir_all(&folder)?;
            write(&folder.join("cursor.json"), &cursor)
        });
        writing.await.context("cannot write to the state folder")
    }

    fn path(&self, folder: &str, key: Key) -> PathBuf {
        self.0.join(folder).join(format!("{key}.json"))
    }

    fn pull_path(&self, number: u64) -> PathBuf {
        self.0.join("pulls").join(format!("{number}.json"))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = || {
        let Some(json) = file::optional(fs::read(path))? else { return Ok(None) };
        let Stored { version, content } = serde_json::from_slice(&json)?;
        ensure!(version == VERSION, "a newer agentd wrote it");
        Ok(Some(content))
    };
    parse().with_context(|| format!("cannot read {}; restore or delete it", path.display()))
}

fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(&Stored { version: VERSION, content })?;
    Ok(file::replace_durably(path, 0o600, &json)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_first_format_opens_and_comes_out_as_it_went_in() {
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../agentd/tests/fixtures/forges-1");
        let stored = ThreadStore(fixture.clone());
        let [thread] = &stored.active().await.unwrap()[..] else { panic!("not one thread") };
        assert_eq!(stored.key_of_pull(8).unwrap(), Some(thread.key));

        let copy = ThreadStore(std::env::temp_dir().join(uuid::Uuid::new_v4().to_string()));
        copy.put(thread.clone()).await.unwrap();
        copy.put_cursor(stored.cursor().unwrap()).await.unwrap();
        for name in ["active/issue-7.json", "pulls/8.json", "cursor.json"] {
            let text = |folder: &Path| fs::read_to_string(folder.join(name)).unwrap();
            assert_eq!(text(&copy.0), text(&fixture));
        }

        let dormant = Thread { is_active: false, due: Vec::new(), ..thread.clone() };
        copy.put(dormant.clone()).await.unwrap();
        assert_eq!(copy.active().await.unwrap(), []);
        assert_eq!(copy.get(thread.key).unwrap(), Some(dormant));
        fs::remove_dir_all(copy.0).unwrap();
    }
}

//! A remote, a person's clone of it, and a cache.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Cache, Lease, Remote};

pub const BRANCH: &str = "agentd/dev/1";

pub struct World {
    folder: TempDir,
    cache: Cache,
}

impl World {
    /// `main` has the files `a` and `b`.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let world = Self { cache: Cache::open(folder.path().join("cache")).unwrap(), folder };
        sh(&world.path(""), "git init -q --bare -b main remote; git init -q -b main person");
        world.person("git remote add origin ../remote; echo a >a; echo b >b; commit start");
        world.person("git push -q origin main");
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn lease(&self) -> Lease {
        let url = self.path("remote").display().to_string().try_into().unwrap();
        self.cache.lease(&"dev".parse().unwrap(), Remote { url, token: None }).unwrap()
    }

    pub fn person(&self, script: &str) -> String {
        let name = "git config user.name Person; git config user.email person@agentd.invalid";
        sh(&self.path("person"), &format!("{name}; {script}"))
    }

    /// The person commits what `script` changes on the remote's `branch`.
    pub fn push_to(&self, branch: &str, script: &str) -> String {
        self.person(&format!(
            "git fetch -q; git checkout -q --detach origin/{branch}; {script}; commit theirs
             git push -q origin HEAD:refs/heads/{branch}; git rev-parse HEAD"
        ))
    }

    pub fn remote(&self, script: &str) -> String {
        sh(&self.path("remote"), script)
    }

    pub fn head(&self) -> String {
        self.remote(&format!("git rev-parse {BRANCH}"))
    }
}

/// What `script` prints. In it, `commit MESSAGE` commits all files.
pub fn sh(folder: &Path, script: &str) -> String {
    let script =
        format!("commit() {{ git add -A; git commit -q --allow-empty -m \"$1\"; }}; {script}");
    let mut shell = Command::new("sh");
    shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let output = shell.args(["-ec", &script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

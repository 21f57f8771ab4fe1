//! A person's clone of a forge's repository.

use std::fs;

use tempfile::TempDir;

use crate::sh;

pub struct Checkout(TempDir);

impl Checkout {
    /// Gives the empty repository at `url` its first commit.
    pub(super) fn begin(url: &str) -> Self {
        let checkout = Self(tempfile::tempdir().unwrap());
        checkout.run(&format!(
            "git init -q -b main
            git remote add origin {url}
            echo hello > README
            git add .
            git commit -qm first
            git push -q origin main"
        ));
        checkout
    }

    /// Adds a commit that writes one file, and returns it. A new branch begins at `main`.
    #[track_caller]
    pub fn push(&self, branch: &str, file: &str, content: &str) -> String {
        self.git(&format!(
            "checkout -q --detach $(git rev-parse -q --verify origin/{branch} || echo origin/main)"
        ));
        fs::write(self.0.path().join(file), content).unwrap();
        self.run(&format!(
            "git add .
            git commit -qm 'Write {file}'
            git push -q origin HEAD:refs/heads/{branch}
            git rev-parse HEAD"
        ))
    }

    #[track_caller]
    pub fn head(&self, branch: &str) -> String {
        self.git(&format!("rev-parse origin/{branch}"))
    }

    #[track_caller]
    pub fn read(&self, branch: &str, file: &str) -> String {
        self.git(&format!("show origin/{branch}:{file}"))
    }

    pub fn branches(&self) -> Vec<String> {
        let names = self.git("for-each-ref --format='%(refname:lstrip=3)' refs/remotes");
        names.lines().filter(|name| *name != "HEAD").map(str::to_owned).collect()
    }

    /// Fetches, and then runs git. The forge's branches are `origin/NAME`.
    #[track_caller]
    pub fn git(&self, words: &str) -> String {
        self.run(&format!("git fetch -q --prune; git {words}"))
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        sh(self.0.path(), script).text()
    }
}

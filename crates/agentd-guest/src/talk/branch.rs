//! Puts a child's work into the session's clone, as git would. The image need not have git.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentd_core::container;
use agentd_core::task::TaskId;
use agentd_host::file::optional;
use agentd_protocol::talk::ChildWork;
use tempfile::NamedTempFile;

/// In `.git`: for each child, the commit that its branch was last set to.
const TAKEN: &str = "agentd-taken";

pub fn name(child: TaskId) -> String {
    format!("agentd/{child}")
}

pub struct Repository {
    git_folder: PathBuf,
}

impl Repository {
    /// Codex passes `HOME` on to its MCP servers, but not `PROFILE_NAME`.
    pub fn of_session() -> io::Result<Self> {
        let profile = std::env::var("PROFILE_NAME").ok().and_then(|name| name.parse().ok());
        let clone = match (profile, std::env::var_os("HOME")) {
            (Some(profile), _) => container::repo(&profile),
            (None, Some(home)) => Path::new(&home).join("repo"),
            (None, None) => return Err(io::Error::other("set PROFILE_NAME or HOME again")),
        };

        let git_folder = clone.join(".git");
        if !git_folder.is_dir() {
            return Err(io::Error::other(format!("{} is gone", git_folder.display())));
        }
        Ok(Self { git_folder })
    }

    /// Returns false, and adds nothing, if `files` ends too soon.
    pub fn add_pack(&self, work: &ChildWork, files: &mut dyn Read) -> io::Result<bool> {
        let Some(pack) = self.receive(files, work.pack_bytes)? else { return Ok(false) };
        let Some(index) = self.receive(files, work.index_bytes)? else { return Ok(false) };

        if work.pack_bytes > 0 {
            // git finds a pack by its index, so that comes last.
            self.keep(pack, &format!("objects/pack/pack-{}.pack", work.name))?;
            self.keep(index, &format!("objects/pack/pack-{}.idx", work.name))?;
        }
        Ok(true)
    }

    /// The session may have committed on the branch since, so only new work moves it.
    pub fn set_branch(&self, child: TaskId, commit: &str) -> io::Result<()> {
        let branch = format!("refs/heads/{}", name(child));
        let taken = format!("{TAKEN}/{child}");
        let line = format!("{commit}\n");
        if self.read(&taken)? == line && self.has_ref(&branch)? {
            return Ok(());
        }

        for path in [branch, taken] {
            let mut draft = self.draft()?;
            draft.write_all(line.as_bytes())?;
            self.keep(draft, &path)?;
        }
        Ok(())
    }

    fn has_ref(&self, name: &str) -> io::Result<bool> {
        let is_loose = self.git_folder.join(name).is_file();
        Ok(is_loose || self.read("packed-refs")?.contains(&format!(" {name}\n")))
    }

    fn read(&self, path: &str) -> io::Result<String> {
        let bytes = optional(fs::read(self.git_folder.join(path)))?.unwrap_or_default();
        Ok(String::from_utf8_lossy_owned(bytes))
    }

    fn receive(&self, files: &mut dyn Read, bytes: u64) -> io::Result<Option<NamedTempFile>> {
        let mut draft = self.draft()?;
        match io::copy(&mut files.take(bytes), &mut draft) {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(None),
            copied => Ok((copied? == bytes).then_some(draft)),
        }
    }

    /// It lies where git takes it for neither an object nor a ref.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("tmp_agentd_").permissions(Permissions::from_mode(0o644));
        builder.tempfile_in(&self.git_folder)
    }

    fn keep(&self, draft: NamedTempFile, path: &str) -> io::Result<()> {
        let path = self.git_folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.git_folder))?;
        draft.persist(path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_arrives_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository { git_folder: folder.path().into() };
        let work =
            ChildWork { commit: "c".into(), name: "n".into(), pack_bytes: 4, index_bytes: 3 };
        let files = b"PACKidx";

        for cut in 0..files.len() {
            assert!(!repository.add_pack(&work, &mut &files[..cut]).unwrap());
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
        for _ in 0..2 {
            assert!(repository.add_pack(&work, &mut &files[..]).unwrap());
            assert_eq!(repository.read("objects/pack/pack-n.pack").unwrap(), "PACK");
            assert_eq!(repository.read("objects/pack/pack-n.idx").unwrap(), "idx");
        }
    }

    #[test]
    fn a_repeat_keeps_what_the_session_committed_on_the_branch() {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository { git_folder: folder.path().into() };
        let child = TaskId::new_v4();
        let branch = format!("refs/heads/agentd/{child}");
        let after_taking = |commit| {
            repository.set_branch(child, commit).unwrap();
            repository.read(&branch).unwrap()
        };
        assert_eq!(after_taking("first"), "first\n");

        fs::write(folder.path().join(&branch), "own\n").unwrap();
        assert_eq!(after_taking("first"), "own\n");

        fs::remove_file(folder.path().join(&branch)).unwrap();
        fs::write(folder.path().join("packed-refs"), format!("own {branch}\n")).unwrap();
        assert_eq!(after_taking("first"), "", "no loose ref hides the packed one");

        fs::remove_file(folder.path().join("packed-refs")).unwrap();
        assert_eq!(after_taking("first"), "first\n", "a deleted branch comes back");
        assert_eq!(after_taking("second"), "second\n");
    }
}

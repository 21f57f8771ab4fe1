//! Makes parts of one tree like another's. Links are followed in neither, and nothing else may
//! write to either.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use crate::file::{self, optional, set_mode};
use crate::tree::{self, Entry};

/// Copies each wanted entry of `source` over `target`'s, and enters only wanted folders. A file
/// that is the same in both is not touched.
pub fn copy_over(
    source: &Path,
    target: &Path,
    is_wanted: impl Fn(&Entry) -> bool,
) -> io::Result<()> {
    tree::walk(source, |entry| {
        if !is_wanted(&entry) {
            return Ok(false);
        }

        let (from, to) = (source.join(&entry.path), target.join(&entry.path));
        tree::make_accessible(&from, &entry.metadata)?;
        if !is_same(&from, &entry.metadata, &to)? {
            tree::remove(&to)?;
            create_like(&from, &entry.metadata, &to)?;
        }
        Ok(true)
    })
}

/// Removes each entry of `target` that is `in_scope` and that `source` lacks.
pub fn remove_extras(
    source: &Path,
    target: &Path,
    in_scope: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    tree::walk(target, |Entry { path, .. }| {
        let original = optional(source.join(&path).symlink_metadata())?;
        if original.is_none() && in_scope(&path) {
            tree::remove(&target.join(&path))?;
        }
        Ok(original.is_some_and(|original| original.is_dir()))
    })
}

fn is_same(from: &Path, original: &Metadata, to: &Path) -> io::Result<bool> {
    let Some(existing) = optional(to.symlink_metadata())? else { return Ok(false) };
    if existing.file_type() != original.file_type() {
        return Ok(false);
    }
    if original.is_symlink() {
        return Ok(fs::read_link(from)? == fs::read_link(to)?);
    }
    if !original.is_file() {
        return Ok(true);
    }

    let shape = |file: &Metadata| (file.len(), file.mode() & 0o100);
    Ok(shape(original) == shape(&existing) && has_same_content(from, to)?)
}

/// The two are of one length.
fn has_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::new(file::open_regular(one)?);
    let mut other = file::open_regular(other)?;
    let mut theirs = Vec::new();
    loop {
        let ours = one.fill_buf()?;
        theirs.resize(ours.len(), 0);
        other.read_exact(&mut theirs)?;
        if ours.is_empty() || ours != theirs {
            return Ok(ours.is_empty());
        }
        one.consume(theirs.len());
    }
}

/// Sockets and FIFOs hold nothing, and are left out.
fn create_like(from: &Path, original: &Metadata, to: &Path) -> io::Result<()> {
    if original.is_dir() {
        fs::create_dir(to)?;
    } else if original.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if original.is_file() {
        copy_with_holes(&file::open_regular(from)?, &File::create_new(to)?)?;
        set_mode(to, original.mode() & 0o755 | 0o600)?;
    }
    Ok(())
}

/// A file with holes can be far larger than the disk.
fn copy_with_holes(mut from: &File, mut to: &File) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match lseek(from, end, Whence::SeekData) {
            Err(Errno::ENXIO) => return to.set_len(from.metadata()?.len()),
            found => found?,
        };
        end = lseek(from, start, Whence::SeekHole)?;

        from.seek(SeekFrom::Start(start as u64))?;
        to.seek(SeekFrom::Start(start as u64))?;
        io::copy(&mut from.take((end - start) as u64), &mut to)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_becomes_like_the_source_and_no_link_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let sh = |script: &str| {
            let mut sh = std::process::Command::new("sh");
            let status = sh.current_dir(scratch.path()).args(["-ec", script]).status();
            assert!(status.unwrap().success(), "{script}");
        };
        sh("mkdir -p outside source/folder target/link/inner
            echo same | tee source/same > target/same
            echo new > source/edited; echo old > target/edited
            touch source/folder/file target/extra outside/kept
            ln -s ../outside source/link; ln -s ../outside target/folder
            truncate -s 32M source/holes; echo middle >> source/holes; truncate -s 64M source/holes");
        let [source, target] = ["source", "target"].map(|name| scratch.path().join(name));
        let same = File::open(target.join("same")).unwrap();

        copy_over(&source, &target, |_| true).unwrap();
        remove_extras(&source, &target, |_| true).unwrap();

        sh("diff -r --no-dereference source target; [ \"$(ls outside)\" = kept ]");
        assert_eq!(same.metadata().unwrap().nlink(), 1, "a file that was the same was replaced");
        assert!(tree::size(&target).unwrap() < 8 << 20, "the holes were filled");
    }
}

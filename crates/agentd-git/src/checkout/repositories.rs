//! Writes the clone's `.git` and our own `base` directly, without git.
//!
//! That gives what `git clone` gives with one process instead of five, and updates a spare by the
//! same steps that make a new one.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use agentd_host::file::optional;
use agentd_host::tree;

use crate::command::quoted;
use crate::layout::{Layout, RUNA_LINK, create_parent};
use crate::origin::Origin;
use crate::refs::Refs;

pub fn write(layout: &Layout, mirror: &Path, origin: &Origin) -> io::Result<()> {
    optional(fs::remove_file(layout.description_file()))?;
    optional(fs::remove_file(layout.repo().join(RUNA_LINK)))?;

    let git = layout.repo().join(".git");
    let base = layout.base();
    reset(&git, mirror)?;
    reset(&base, mirror)?;

    match_packs(mirror, &base, |from, to| fs::hard_link(from, to))?;
    match_packs(mirror, &git, |from, to| fs::copy(from, to).map(drop))?;

    fs::write(base.join("HEAD"), "ref: refs/heads/none\n")?;
    fs::write(base.join("config"), core_config(&origin.refs) + &author_config(origin))?;
    write_clone_files(&git, origin)
}

/// Leaves `repository` without refs, and as shallow as `mirror`.
fn reset(repository: &Path, mirror: &Path) -> io::Result<()> {
    // Not recursively from the top: a stopped session's folder must stay removed.
    if fs::create_dir(repository).is_err() {
        tree::remove(&repository.join("refs"))?;
    }
    fs::create_dir_all(repository.join("objects/pack"))?;
    fs::create_dir(repository.join("refs"))?;

    optional(fs::remove_file(repository.join("shallow")))?;
    optional(fs::copy(mirror.join("shallow"), repository.join("shallow")))?;
    Ok(())
}

/// Gives `repository` exactly the packs of `mirror`. A pack's name is its content's hash.
fn match_packs(
    mirror: &Path,
    repository: &Path,
    add: impl Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let source = mirror.join("objects/pack");
    let target = repository.join("objects/pack");

    for entry in fs::read_dir(&target)? {
        let name = entry?.file_name();
        if !source.join(&name).exists() {
            fs::remove_file(target.join(name))?;
        }
    }

    for entry in fs::read_dir(&source)? {
        let name = PathBuf::from(entry?.file_name());
        let is_needed = name.extension().is_some_and(|kind| kind == "pack" || kind == "idx");
        if is_needed && !target.join(&name).exists() {
            add(&source.join(&name), &target.join(&name))?;
        }
    }
    Ok(())
}

fn write_clone_files(git: &Path, origin: &Origin) -> io::Result<()> {
    let Origin { refs, target, .. } = origin;
    let write = |name: &str, content: String| {
        let path = git.join(name);
        create_parent(&path)?;
        fs::write(path, content)
    };

    fs::create_dir_all(git.join("hooks"))?;
    write("packed-refs", refs.packed_for_clone())?;
    write("info/exclude", format!("/{RUNA_LINK}\n"))?;

    let mut checked_out = "HEAD".to_owned();
    if let Some(branch) = &target.branch {
        checked_out = format!("refs/heads/{branch}");
        write("HEAD", format!("ref: {checked_out}\n"))?;
    }
    if let Some(commit) = &target.commit {
        write(&checked_out, format!("{commit}\n"))?;
    }

    if let Some(default) = &refs.default_branch
        && refs.has_branch(default)
    {
        write("refs/remotes/origin/HEAD", format!("ref: refs/remotes/origin/{default}\n"))?;
    }
    write("config", clone_config(origin))
}

fn clone_config(origin: &Origin) -> String {
    let Origin { profile, url, refs, target, .. } = origin;
    let mut config = core_config(refs);
    config += &format!("[user]\n\tname = {profile}\n\temail = {profile}@agentd.invalid\n");
    config += &author_config(origin);

    let url = quoted(url.as_str());
    config += &format!("[remote \"origin\"]\n\turl = {url}\n");
    config += "\tfetch = +refs/heads/*:refs/remotes/origin/*\n";

    if let Some(branch) = &target.branch {
        let upstream = quoted(&format!("refs/heads/{branch}"));
        config +=
            &format!("[branch {}]\n\tremote = origin\n\tmerge = {upstream}\n", quoted(branch));
    }
    config
}

/// `author` and `committer` win over `user`, which is all that our own commands set.
fn author_config(origin: &Origin) -> String {
    let Some(author) = &origin.author else { return String::new() };
    let (name, email) = (quoted(&author.name), quoted(&author.email));
    let section = |role| format!("[{role}]\n\tname = {name}\n\temail = {email}\n");
    ["user", "author", "committer"].map(section).concat()
}

fn core_config(refs: &Refs) -> String {
    let version = if refs.uses_sha256() { 1 } else { 0 };
    let mut config = format!("[core]\n\trepositoryformatversion = {version}\n");
    config += "\tfilemode = true\n\tbare = false\n";
    if refs.uses_sha256() {
        config += "[extensions]\n\tobjectformat = sha256\n";
    }
    config
}

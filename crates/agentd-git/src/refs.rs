//! A repository's refs, and which commit a run means.

use std::collections::BTreeMap;

use agentd_core::names::GitRef;
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

const HEADS: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
const PEELED: &str = "^{}";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refs {
    /// The branch that HEAD names.
    pub default_branch: Option<String>,
    /// Object ids by name: `HEAD`, branches, tags, and `TAG^{}` for what a tag points at.
    pub ids: BTreeMap<String, String>,
}

/// What a checkout starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// `None` in an empty repository.
    pub commit: Option<String>,
    /// `None` for a detached HEAD.
    pub branch: Option<String>,
}

pub enum Choice {
    Found(Target),
    /// A commit id, or a ref that is neither a branch nor a tag.
    Other(String),
}

pub fn is_object_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && is_hex(text)
}

/// Whether `text` could be an object id, or the start of one.
pub fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_mirrored(name: &str) -> bool {
    name == "HEAD" || name.starts_with(HEADS) || name.starts_with(TAGS)
}

impl Refs {
    /// Reads the output of `ls-remote --symref` or of `show-ref -d`.
    pub fn parse(listing: &str) -> Self {
        let mut refs = Self::default();
        for line in listing.lines() {
            match line.split([' ', '\t']).collect::<Vec<_>>()[..] {
                ["ref:", branch, "HEAD"] => {
                    refs.default_branch = branch.strip_prefix(HEADS).map(str::to_owned)
                }
                [id, name] if is_object_id(id) && is_mirrored(name) => {
                    refs.ids.insert(name.to_owned(), id.to_owned());
                }
                _ => {}
            }
        }
        refs
    }

    /// Whether both have the same branches and tags.
    pub fn same_history(&self, other: &Self) -> bool {
        let is_named = |(name, _): &(&String, &String)| *name != "HEAD";
        self.ids.iter().filter(is_named).eq(other.ids.iter().filter(is_named))
    }

    pub fn uses_sha256(&self) -> bool {
        self.ids.values().any(|id| id.len() == 64)
    }

    fn branches(&self) -> impl Iterator<Item = (&str, &String)> {
        self.ids.iter().filter_map(|(name, id)| Some((name.strip_prefix(HEADS)?, id)))
    }

    pub fn has_branch(&self, name: &str) -> bool {
        self.branch(name).is_some()
    }

    pub fn head_of(&self, branch: &str) -> Option<&String> {
        self.ids.get(&format!("{HEADS}{branch}"))
    }

    fn branch(&self, name: &str) -> Option<Target> {
        let commit = self.head_of(name)?;
        Some(Target { commit: Some(commit.clone()), branch: Some(name.to_owned()) })
    }

    fn tag(&self, name: &str) -> Option<Target> {
        let peeled = self.ids.get(&format!("{TAGS}{name}{PEELED}"));
        let id = peeled.or(self.ids.get(&format!("{TAGS}{name}")))?;
        Some(Target { commit: Some(id.clone()), branch: None })
    }

    pub fn choose(&self, wanted: Option<&GitRef>) -> Result<Choice> {
        let wanted = wanted.map(GitRef::as_str).filter(|name| *name != "HEAD");
        if self.ids.is_empty() && !wanted.is_some_and(is_object_id) {
            let branch = wanted.map(|name| name.trim_start_matches(HEADS)).unwrap_or("main");
            return Ok(Choice::Found(Target { commit: None, branch: Some(branch.to_owned()) }));
        }

        let Some(name) = wanted else { return self.choose_default() };
        let found = match (name.strip_prefix(HEADS), name.strip_prefix(TAGS)) {
            (Some(branch), _) => self.branch(branch),
            (_, Some(tag)) => self.tag(tag),
            _ => self.branch(name).or_else(|| self.tag(name)),
        };
        let is_id = name.len() >= 7 && is_hex(name);
        match found {
            Some(target) => Ok(Choice::Found(target)),
            None if is_id || name.starts_with("refs/") => Ok(Choice::Other(name.to_owned())),
            None => bail!("the repository has no branch or tag {name}; {}", self.branch_list()),
        }
    }

    fn choose_default(&self) -> Result<Choice> {
        let named = self.default_branch.as_deref().and_then(|name| self.branch(name));
        match named.or_else(|| self.guess_default()) {
            Some(target) => Ok(Choice::Found(target)),
            None if self.ids.contains_key("HEAD") => Ok(Choice::Other("HEAD".into())),
            None => {
                bail!("the repository's HEAD names no branch; set ref ({})", self.branch_list())
            }
        }
    }

    /// The first branch that is where HEAD is. Without a HEAD, the only branch.
    fn guess_default(&self) -> Option<Target> {
        let (name, _) = match self.ids.get("HEAD") {
            Some(head) => self.branches().find(|(_, id)| *id == head)?,
            None if self.branches().count() == 1 => self.branches().next()?,
            None => return None,
        };
        self.branch(name)
    }

    fn branch_list(&self) -> String {
        let names: Vec<&str> = self.branches().map(|(name, _)| name).take(10).collect();
        format!("its branches include {}", names.join(", "))
    }

    /// The `packed-refs` file of a fresh clone.
    pub fn packed_for_clone(&self) -> String {
        let mut lines = String::new();
        for (name, id) in self.branches() {
            lines += &format!("{id} refs/remotes/origin/{name}\n");
        }
        for (name, id) in &self.ids {
            if name.starts_with(TAGS) && !name.ends_with(PEELED) {
                lines += &format!("{id} {name}\n");
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Object ids are one digit, repeated.
    fn choose(listing: &[(char, &str)], symref: &str, wanted: Option<&str>) -> String {
        let lines =
            listing.iter().map(|(id, name)| format!("{}\t{name}\n", id.to_string().repeat(40)));
        let refs = Refs::parse(&(symref.to_owned() + &lines.collect::<String>()));
        match refs.choose(wanted.map(|name| name.parse().unwrap()).as_ref()) {
            Ok(Choice::Found(Target { commit, branch })) => {
                format!("{:.1} {}", commit.unwrap_or_default(), branch.unwrap_or_default())
            }
            Ok(Choice::Other(name)) => format!("other {name}"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn names_resolve_as_they_do_for_git_clone() {
        let listing = [
            ('1', "HEAD"),
            ('1', "refs/heads/a"),
            ('1', "refs/heads/trunk"),
            ('2', "refs/tags/v1"),
            ('3', "refs/tags/v1^{}"),
        ];
        let choose = |wanted| choose(&listing, "ref: refs/heads/trunk\tHEAD\n", wanted);
        assert_eq!(choose(None), "1 trunk");
        assert_eq!(choose(Some("refs/heads/a")), "1 a");
        assert_eq!(choose(Some("v1")), "3 ");
        assert_eq!(choose(Some("refs/pull/1/head")), "other refs/pull/1/head");
        assert!(
            choose(Some("main")).contains("no branch or tag main; its branches include a, trunk")
        );
    }

    #[test]
    fn a_head_that_names_nothing_never_gives_an_empty_tree() {
        assert_eq!(choose(&[('1', "refs/heads/a")], "", None), "1 a");
        assert!(
            choose(&[('1', "refs/heads/a"), ('2', "refs/heads/b")], "", None).contains("set ref")
        );
        assert_eq!(choose(&[('2', "HEAD"), ('1', "refs/heads/a")], "", None), "other HEAD");
        assert_eq!(choose(&[], "", None), " main");
    }
}

//! Tells a lack of some resource, which passes, from a failure that will happen again.

use std::{fmt, io};

use nix::libc::{EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC};

/// git has no exit code for these. It runs in the C locale, so the words are always the same.
const GITS_WORDS: [&str; 8] = [
    "no space left on device",
    "disk quota exceeded",
    "out of diskspace",
    "too many open files",
    "resource temporarily unavailable",
    "cannot allocate memory",
    "unable to create thread",
    "cannot fork",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    /// The disk was full, or git complained of a shortage. The cause may be the work itself, or a
    /// name that the session chose, so this deserves a few more tries and not endless ones.
    Possible,
    /// The kernel refused this process a child, a descriptor or memory.
    Certain,
}

impl Shortage {
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        if let Some(shortage) = error.downcast_ref::<Self>() {
            return Some(*shortage);
        }

        let code =
            error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
        match code? {
            EAGAIN | EMFILE | ENFILE | ENOMEM => Some(Self::Certain),
            ENOSPC | EDQUOT => Some(Self::Possible),
            _ => None,
        }
    }

    pub(crate) fn in_words_of_git(said: &str) -> Option<Self> {
        let said = said.to_lowercase();
        GITS_WORDS.iter().any(|words| said.contains(words)).then_some(Self::Possible)
    }

    /// An error that says `message`, and in which [`Self::of`] finds `shortage`.
    pub(crate) fn error(shortage: Option<Self>, message: String) -> anyhow::Error {
        match shortage {
            Some(shortage) => anyhow::Error::new(shortage).context(message),
            None => anyhow::Error::msg(message),
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the machine was short of disk space, memory, processes or open files")
    }
}

impl std::error::Error for Shortage {}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_code(code: i32) -> Option<Shortage> {
        let error = anyhow::Error::new(io::Error::from_raw_os_error(code));
        Shortage::of(&error.context("inner").context("outer"))
    }

    #[test]
    fn the_kernels_code_decides_under_any_context() {
        for code in [EAGAIN, EMFILE, ENFILE, ENOMEM] {
            assert_eq!(of_code(code), Some(Shortage::Certain));
        }
        assert_eq!(of_code(ENOSPC), Some(Shortage::Possible));
        assert_eq!(of_code(nix::libc::ENOENT), None);
    }

    #[test]
    fn words_count_only_if_they_are_gits_and_never_for_certain() {
        let said = "unable to create thread: Resource temporarily unavailable";
        let of_git = Shortage::error(Shortage::in_words_of_git(said), said.into());

        assert_eq!(Shortage::of(&of_git.context("outer")), Some(Shortage::Possible));
        assert_eq!(Shortage::of(&anyhow::Error::msg(said)), None);
        assert_eq!(Shortage::in_words_of_git("bad object HEAD"), None);
    }
}

//! Finds the commits that were made on a detached HEAD and then left, which no ref leads to.

use std::collections::HashSet;

use crate::refs::is_object_id;

/// `log` is the text of `logs/HEAD`.
pub fn left_behind(log: &str) -> Vec<String> {
    let mut made_here = HashSet::new();
    let mut left = Vec::new();

    for (old, new, message) in log.lines().filter_map(entry) {
        // git names the place that it leaves by its id only if that was no branch.
        let was_detached = message.starts_with(&format!("checkout: moving from {old} "));
        if was_detached && old != new && made_here.contains(old) {
            left.push(old.to_owned());
        }
        if makes_a_commit(message) {
            made_here.insert(new);
        }
    }
    left
}

/// A line is `OLD NEW WHO WHEN`, a tab, and the message.
fn entry(line: &str) -> Option<(&str, &str, &str)> {
    let (fields, message) = line.split_once('\t').unwrap_or((line, ""));
    let mut ids = fields.split(' ').take_while(|id| is_object_id(id));
    Some((ids.next()?, ids.next()?, message))
}

/// A commit that HEAD only visits may be someone else's, which the session fetched.
fn makes_a_commit(message: &str) -> bool {
    let Some((action, details)) = message.split_once(": ") else { return false };
    let only_moves = ["checkout", "reset"].contains(&action)
        || ["(start)", "(abort)", "(finish)"].iter().any(|step| action.ends_with(step))
        || details.eq_ignore_ascii_case("fast-forward");
    !only_moves
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step gives the commit that HEAD moves to, as one digit. `@` in its message stands for
    /// the id that HEAD had before.
    fn left_after(steps: &[(char, &str)]) -> String {
        let mut log = String::new();
        let mut old = "0".repeat(40);
        for (digit, message) in steps {
            let new = digit.to_string().repeat(40);
            log += &format!("{old} {new} dev <dev> 1 +0000\t{}\n", message.replace('@', &old));
            old = new;
        }
        left_behind(&log).iter().map(|id| &id[..1]).collect()
    }

    const DETACH: (char, &str) = ('0', "checkout: moving from main to HEAD");
    const RETURN: (char, &str) = ('0', "checkout: moving from @ to main");

    #[test]
    fn only_the_last_commit_of_a_detached_stretch_is_left() {
        let amended = [DETACH, ('1', "commit: a"), ('2', "commit (amend): a"), RETURN];
        assert_eq!(left_after(&amended), "2");
    }

    #[test]
    fn what_was_only_visited_or_got_a_branch_is_not_left() {
        let visited = [('1', "checkout: moving from main to FETCH_HEAD"), RETURN];
        let pulled = [DETACH, ('1', "pull origin main: Fast-forward"), RETURN];
        let undone = [DETACH, ('1', "commit: a"), ('0', "reset: moving to HEAD~"), RETURN];
        let named = [DETACH, ('1', "commit: a"), ('1', "checkout: moving from @ to topic")];

        for steps in [&visited[..], &pulled, &undone, &named] {
            assert_eq!(left_after(steps), "", "{steps:?}");
        }
    }
}

//! Makes a session's words stay text on a forge: they call nobody, close nothing and run nothing.
//!
//! A character of no width goes into whatever a forge would act on. That works in code spans too,
//! where an escape would show, and it needs no agreement with any forge on what is code.

const JOINER: char = '\u{2060}';

/// The stems of the words with which GitHub, Gitea and GitLab close or reopen an issue.
const CLOSING_STEMS: [&str; 5] = ["clos", "fix", "resolv", "implement", "reopen"];

/// For a commit message or a title.
pub fn inert_message(text: &str) -> String {
    break_up(text, |before, after| is_mention(before, after) || is_closing_word(before, after))
}

/// For a description or a comment. It leaves no code block open, and no HTML or image works.
pub fn inert_markdown(text: &str) -> String {
    let mut inert = break_up(&text.replace("\r\n", "\n").replace('\r', "\n"), |before, after| {
        is_mention(before, after)
            || is_closing_word(before, after)
            || is_quick_action(before, after)
            || is_markup(before, after)
    });
    if let Some(fence) = open_fence(&inert) {
        inert = format!("{inert}\n{fence}");
    }
    inert
}

fn break_up(text: &str, acts: impl Fn(&str, &str) -> bool) -> String {
    // A forge may drop these, which would join what is apart here.
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}");

    let mut inert = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let (before, after) = text.split_at(at);
        if acts(before, after) {
            inert.push(JOINER);
        }
        inert.push(character);
    }
    inert
}

/// After the `@` of anything but a mail address.
fn is_mention(before: &str, after: &str) -> bool {
    let Some(before) = before.strip_suffix('@') else { return false };
    !before.ends_with(|c: char| c.is_ascii_alphanumeric())
        && !after.starts_with(|c: char| c.is_whitespace() || c == JOINER)
}

/// After the first letter of such a word, if an issue is named next.
fn is_closing_word(before: &str, after: &str) -> bool {
    let Some(first) = before.chars().next_back() else { return false };
    let begins_here = |stem: &&str| {
        stem.starts_with(first.to_ascii_lowercase())
            && after.get(..stem.len() - 1).is_some_and(|it| it.eq_ignore_ascii_case(&stem[1..]))
    };
    if !CLOSING_STEMS.iter().any(begins_here) {
        return false;
    }

    // The limit keeps the time linear. No forge looks that far for a number.
    let near = &after[..after.floor_char_boundary(400)];
    let is_filler = |word: &&str| {
        let letters = word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        matches!(letters.as_str(), "" | "issue" | "issues")
    };
    let rest = near.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    match rest.split_whitespace().find(|word| !is_filler(word)) {
        Some(word) => names_an_issue(word),
        None => near.len() < after.len(),
    }
}

fn names_an_issue(word: &str) -> bool {
    let word = word.to_lowercase();
    let has_sign =
        word.contains(['#', '!', '/', ':']) || word.contains("gh-") || word.contains("gl-");
    has_sign && word.contains(|c: char| c.is_ascii_digit())
}

/// Before a slash that begins a line.
fn is_quick_action(before: &str, after: &str) -> bool {
    after.starts_with('/') && {
        let indented = before.trim_end_matches([' ', '\t']);
        indented.is_empty() || indented.ends_with('\n')
    }
}

/// Inside the start of a tag, a character reference or an image.
fn is_markup(before: &str, after: &str) -> bool {
    let starts_name = after.starts_with(|c: char| c.is_ascii_alphabetic());
    match before.chars().next_back() {
        Some('<') => starts_name || after.starts_with(['!', '/', '?']),
        Some('&') => {
            let past_name = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
            after.starts_with('#') || (starts_name && past_name.starts_with(';'))
        }
        Some('!') => after.starts_with('['),
        _ => false,
    }
}

fn open_fence(text: &str) -> Option<String> {
    let mut open: Option<&str> = None;
    for line in text.lines() {
        let bare = line.trim_start_matches(' ');
        let Some(sign) = bare.chars().next().filter(|c| matches!(c, '`' | '~')) else { continue };
        let (fence, info) = bare.split_at(bare.len() - bare.trim_start_matches(sign).len());
        if line.len() - bare.len() > 3 || fence.len() < 3 {
            continue;
        }

        match open {
            None if sign == '~' || !info.contains('`') => open = Some(fence),
            Some(opening) if fence.starts_with(opening) && info.trim().is_empty() => open = None,
            _ => {}
        }
    }
    open.map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(text: &str) -> String {
        inert_markdown(text).replace(JOINER, "·")
    }

    #[test]
    fn what_a_forge_would_act_on_is_broken_up() {
        for (text, expected) in [
            ("@everyone and (@a/team)", "@·everyone and (@·a/team)"),
            ("Fixes #7", "F·ixes #7"),
            ("**closes**: issue a/b#7", "**c·loses**: issue a/b#7"),
            ("RESOLVED https://x.example/a/b/issues/7", "R·ESOLVED https://x.example/a/b/issues/7"),
            ("fix GH-7, implements\n!8", "f·ix GH-7, i·mplements\n!8"),
            ("done\r/merge\n  /close", "done\n·/merge\n  ·/close"),
            ("\0/merge <\0b>", "\u{fffd}/merge <\u{fffd}b>"),
            ("<!-- agentd --> <b>", "<·!-- agentd --> <·b>"),
            ("&#64;all &commat;all", "&·#64;all &·commat;all"),
            ("![x](https://x.example)", "!·[x](https://x.example)"),
            ("````sh\n```", "````sh\n```\n````"),
        ] {
            assert_eq!(shown(text), expected);
        }
    }

    #[test]
    fn ordinary_words_are_left_alone() {
        let text = "Fix UTF-8 in u32 < 3 && a/b, as me@example.com said in #7.\n```\nx\n```\n";
        assert_eq!(inert_markdown(text), text);
        assert_eq!(inert_message("Fix <T> in\n/etc"), "Fix <T> in\n/etc");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_reads_the_same_and_a_second_pass_changes_nothing(
            text in "(fixes|#7|@|a|é|/|<|!|\\[|&|;| |\n){0,40}",
        ) {
            let inert = inert_markdown(&text);
            prop_assert_eq!(inert.replace(JOINER, ""), text);
            prop_assert!(!inert.contains("fixes #7") && !inert.contains("\n/"));
            prop_assert_eq!(inert_markdown(&inert), inert);
        }
    }
}

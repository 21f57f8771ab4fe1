//! The words in a text on which a forge acts.

const CLOSING: [&str; 9] =
    ["close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved"];

/// The issues that a merge of this text closes.
pub fn closed_issues(text: &str) -> Vec<u64> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let closed = |[verb, object]: &[&str; 2]| {
        let verb = verb.trim_matches(|letter: char| letter.is_ascii_punctuation()).to_lowercase();
        let number = object.strip_prefix('#').filter(|_| CLOSING.contains(&verb.as_str()))?;
        number.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
    };
    words.array_windows().filter_map(closed).collect()
}

/// Splits a text into what GitLab shows, and the quick actions that it carries out.
pub fn quick_actions(text: &str) -> (String, Vec<&str>) {
    let mut is_code = false;
    let (actions, shown): (Vec<&str>, Vec<&str>) = text.split('\n').partition(|line| {
        is_code ^= line.starts_with("```");
        !is_code && ["/close", "/reopen", "/merge"].contains(&line.trim_end())
    });
    (shown.join("\n"), actions)
}

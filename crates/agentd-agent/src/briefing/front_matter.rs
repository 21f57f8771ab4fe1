//! The YAML at the top of a skill or a role, as people write it.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use yaml_serde::Value;

/// The YAML between two lines of `---`, if there is any, and the text after it.
pub fn with_front_matter<T: DeserializeOwned + Default>(text: &str) -> Result<(T, String)> {
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').trim_start().lines().collect();
    let mut parts = lines.splitn(3, |line| line.trim_end() == "---").map(|part| part.join("\n"));
    let before = parts.next().unwrap_or_default();
    if lines.is_empty() || !before.is_empty() {
        return Ok((T::default(), lines.join("\n")));
    }

    let yaml = parts.next().unwrap_or_default();
    let body = parts.next().context("its front matter has no closing ---")?;

    let yaml = if is_valid(&yaml) { yaml } else { mended(&yaml) };
    let settings: Option<T> =
        yaml_serde::from_str(&yaml).context("its front matter is not valid")?;
    Ok((settings.unwrap_or_default(), body.trim().to_owned()))
}

fn is_valid(yaml: &str) -> bool {
    yaml_serde::from_str::<Value>(yaml).is_ok()
}

/// Other agents read `description: Use for: imports` as text, so many files have such values.
fn mended(yaml: &str) -> String {
    let lines: Vec<&str> = yaml.lines().collect();
    let entries = lines.chunk_by(|_, next| !next.starts_with(char::is_alphabetic));
    entries.map(|lines| quoted_if_invalid(lines.join("\n")) + "\n").collect()
}

fn quoted_if_invalid(entry: String) -> String {
    match entry.split_once(':') {
        Some((key, value)) if !is_valid(&entry) && value.contains(char::is_alphabetic) => {
            let words: Vec<&str> = value.split_whitespace().collect();
            format!("{key}: {}", serde_json::Value::from(words.join(" ")))
        }
        _ => entry,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_value_that_yaml_refuses_is_text_and_the_others_keep_their_meaning() {
        for (written, meant) in [
            ("Use for chores: imports", "Use for chores: imports"),
            ("Use when\n  the user says: \"tidy\"", "Use when the user says: \"tidy\""),
            ("`cargo fmt` and more", "`cargo fmt` and more"),
            ("[file] [flags]", "[file] [flags]"),
        ] {
            let text = format!("---\nfirst: true\nvalue: {written}\nlast:\n- a\n---\n");
            let (fields, _) = with_front_matter::<BTreeMap<String, Value>>(&text).unwrap();
            assert_eq!(fields["value"], meant);
            assert_eq!(fields["first"], true);
            assert_eq!(fields["last"][0], "a");
        }
    }
}

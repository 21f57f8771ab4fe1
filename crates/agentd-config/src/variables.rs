//! The file of the daemon's own variables, beside the config.

use agentd_core::names::VariableName;
use agentd_core::secret::Secret;

pub const VARIABLES_FILE: &str = "credentials.env";

/// Lines of `NAME=value`. Nothing in a value is expanded, because a secret may hold any sign, and
/// no error quotes a line. A name without a value is left out.
pub fn parse_variables(text: &str) -> Result<Vec<(VariableName, Secret)>, String> {
    let mut variables: Vec<(VariableName, Secret)> = Vec::new();
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    for (number, line) in (1..).zip(lines) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let on_this_line = |problem: &str| format!("line {number}: {problem}");

        let (name, value) = read_assignment(line).map_err(on_this_line)?;
        if value.is_empty() {
            continue;
        }
        if variables.iter().any(|(earlier, _)| *earlier == name) {
            return Err(on_this_line("an earlier line sets this name too; keep one"));
        }

        let value = Secret::new(value.into())
            .map_err(|problem| on_this_line(&format!("the value {problem}")))?;
        variables.push((name, value));
    }
    Ok(variables)
}

fn read_assignment(line: &str) -> Result<(VariableName, &str), &'static str> {
    const FORM: &str = "write NAME=value on one line, or # before a comment";

    let assignment = line.strip_prefix("export ").unwrap_or(line);
    let (name, value) = assignment.split_once('=').ok_or(FORM)?;
    let name = name.trim().parse().or(Err(FORM))?;
    Ok((name, read_value(value)?))
}

/// `text` is all that follows the `=`. Where programs disagree on what is a comment, it is refused.
fn read_value(text: &str) -> Result<&str, &'static str> {
    let is_comment =
        |rest: &str| rest.starts_with(char::is_whitespace) && rest.trim_start().starts_with('#');
    if is_comment(text) {
        return Ok("");
    }

    let value = text.trim_start();
    if let Some(quote) = value.chars().next().filter(|first| "\"'".contains(*first)) {
        let inside = &value[1..];
        let closes = |at: &usize| *at + 1 == inside.len() || is_comment(&inside[*at + 1..]);
        let end = inside.match_indices(quote).map(|(at, _)| at).find(closes);
        return end.map(|end| &inside[..end]).ok_or("close the quote on the same line");
    }
    if value.split_whitespace().any(|word| word.starts_with('#')) {
        return Err("put a comment on a line of its own, or the value in quotes");
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reads_the_same_however_it_was_typed_or_saved() {
        for text in [
            "KEY=a$b=c#d",
            "\u{feff}# Keys\r\n\r\n  KEY = a$b=c#d \r\nEMPTY=\r\n",
            "KEY=\nexport KEY=\"a$b=c#d\"",
            "KEY='a$b=c#d'\n",
            "KEY=\"a$b=c#d\"  # not \"this\"",
            "HOOK=   # fill in later\nOTHER=\t#\nKEY=a$b=c#d",
        ] {
            let [(name, value)] = &parse_variables(text).unwrap()[..] else { panic!("{text}") };
            assert_eq!(name.as_str(), "KEY");
            assert_eq!(value.expose(), "a$b=c#d");
        }
    }

    #[test]
    fn a_doubtful_line_is_named_but_not_quoted() {
        for line in [
            "hunter2",
            "hunter2-x=",
            "B=\"hunter2",
            "B=hunter2 # old",
            "B=hunter2\t# old",
            "B=#hunter2",
            "A=hunter2",
        ] {
            let error = parse_variables(&format!("A=1\n{line}")).unwrap_err();
            assert!(error.starts_with("line 2: ") && !error.contains("hunter2"), "{error}");
        }
    }
}

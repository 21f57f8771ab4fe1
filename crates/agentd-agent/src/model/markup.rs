//! What a server should have taken out of a reply's text: the model's thinking, and its calls.

use serde_json::Value;

const THINKING_TAGS: [(&str, &str); 6] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];

/// How the families of models begin a call.
const CALL_MARKS: [&str; 15] = [
    "<tool_call",
    "<function=",
    "<function_call",
    "<invoke name=",
    "<minimax:tool_call",
    "<seed:tool_call",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>",
    "to=functions.",
    "<｜tool▁call",
    "<｜DSML｜",
    "<｜｜DSML｜",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
];

/// What is left of `text` after the thinking with which it begins.
pub fn without_thinking(mut text: &str) -> &str {
    while let Some(rest) = THINKING_TAGS.iter().find_map(|tags| after_thinking(text, *tags)) {
        text = rest.trim_start();
    }
    text
}

fn after_thinking<'a>(text: &'a str, (opening, closing): (&str, &str)) -> Option<&'a str> {
    if text.trim_start().starts_with(opening) {
        return Some(text.split_once(closing).map_or("", |(_, rest)| rest));
    }

    // Some templates put the opening tag into the prompt, so the reply has only the closing one.
    let (before, rest) = text.split_once(closing)?;
    let is_quoted = before.contains(opening) || before.matches('`').count() % 2 == 1;
    let is_at_an_edge =
        before.is_empty() || before.ends_with('\n') || rest.is_empty() || rest.starts_with('\n');
    (is_at_an_edge && !is_quoted).then_some(rest)
}

/// Whether `text` tries to call a tool, and does not just speak of a call.
pub fn holds_call(text: &str, tools: &[&str]) -> bool {
    // Every second part is code, within one backtick or three.
    let prose = text.split('`').step_by(2).collect::<Vec<_>>().join("…");

    let begins_call = |line: &str| {
        CALL_MARKS.iter().any(|mark| line.starts_with(mark))
            || tools.iter().any(|tool| is_written_call(line, tool))
    };
    let mut after_marks = CALL_MARKS.iter().filter_map(|mark| Some(prose.split_once(mark)?.1));

    prose.lines().map(str::trim).any(begins_call)
        || after_marks.any(|rest| tools.iter().any(|tool| rest.contains(tool)))
        || ends_with_json_call(text, tools)
}

/// Such as `bash(command="ls")`, `bash {"command": "ls"}` or `<bash>`.
fn is_written_call(line: &str, tool: &str) -> bool {
    let Some(rest) = line.trim_start_matches(['[', '<']).strip_prefix(tool) else { return false };
    if line.starts_with('<') {
        return rest.starts_with(['>', ' ']);
    }
    let has_values = rest.contains(['=', '"', '\'']);
    has_values && rest.trim_start().starts_with(['(', '{']) && rest.ends_with([')', '}', ']'])
}

/// Small models put such a call into a block of code too.
fn ends_with_json_call(text: &str, tools: &[&str]) -> bool {
    let text = text.trim_end_matches(|c: char| c == '`' || c.is_whitespace());
    let mut starts = text.match_indices(['{', '[']).map(|(at, _)| at);
    let json = starts.find_map(|at| serde_json::from_str(&text[at..]).ok());
    json.is_some_and(|json| is_call(&json, tools))
}

fn is_call(json: &Value, tools: &[&str]) -> bool {
    let names_tool = ["name", "tool"].iter().any(|key| tools.iter().any(|tool| json[key] == *tool));
    let has_arguments =
        ["arguments", "parameters", "input", "args"].iter().any(|key| json.get(key).is_some());
    let wrapped = [json.get(0), json.get("function"), json.get("tool_calls")];

    (names_tool && has_arguments) || wrapped.iter().flatten().any(|inner| is_call(inner, tools))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOOLS: [&str; 2] = ["bash", "end_session"];

    #[test]
    fn thinking_is_taken_from_the_start_of_a_reply() {
        for only_thinking in ["<think>Hm.</think>\n", " <think>Hm, and", "Hm.\n</think>"] {
            assert_eq!(without_thinking(only_thinking), "");
        }
        for with_answer in [
            "<think>Hm.</think>\n\nDone.",
            "Hm.</think>\n\nDone.",
            "[THINK]Hm.[/THINK]Done.",
            "<think></think><thought>Hm.</thought> Done.",
        ] {
            assert_eq!(without_thinking(with_answer), "Done.");
        }
        for about_thinking in [
            "It now strips </think> too.",
            "It strips <think>\n</think>\n",
            "Before:\n```\n</think>\n```",
        ] {
            assert_eq!(without_thinking(about_thinking), about_thinking);
        }
    }

    #[test]
    fn a_call_is_found_in_each_familys_markup() {
        for call in [
            "<tool_call>\n{\"name\": \"grep\", \"arguments\": {}}\n</tool_call>",
            "I will look. <function=bash><parameter=command>echo `date`</parameter></function>",
            "[TOOL_CALLS]bash[ARGS]{\"command\": \"ls\"}",
            "Next:\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"bash\">",
            "analysis to=functions.bash json{\"command\": \"ls\"}",
            r#"{"name": "bash", "parameters": {"command": "ls"}}"#,
            "Run:\n```json\n[{\"function\": {\"name\": \"bash\", \"arguments\": \"{}\"}}]\n```\n",
            r#"end_session(outcome="blocked", evidence="No key.")"#,
            "<bash>\n<command>ls</command>\n</bash>",
        ] {
            assert!(holds_call(call, &TOOLS), "{call}");
        }
    }

    #[test]
    fn an_answer_may_speak_of_calls() {
        for answer in [
            "The parser now reads `<tool_call>` blocks. I checked it with bash.",
            "It failed on:\n```\n<tool_call>bash</tool_call>\n```\nNow it does not.",
            "The parser ignored <tool_call> tags.",
            r#"{"name": "bash", "version": "5.2"}"#,
            "bash (version 5.2)\nbash(1) describes it.",
        ] {
            assert!(!holds_call(answer, &TOOLS), "{answer}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_thinking_goes_and_any_plain_answer_stays(
            thinking in "[^<]{0,40}",
            answer in "[A-Zé][a-zé `.\n]{0,40}",
        ) {
            let reply = format!("<think>{thinking}</think>\n{answer}");
            prop_assert_eq!(without_thinking(&reply), &answer);
            prop_assert!(!holds_call(&answer, &TOOLS));
        }
    }
}

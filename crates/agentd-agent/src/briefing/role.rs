//! A subagent's role. Files that were written for other agents load too.

use std::collections::BTreeMap;

use agentd_core::agent::Settings;
use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::front_matter::with_front_matter;

/// Ours and other agents', in lower case. A shell is not one: a read-only role has a confined one.
const WRITING_TOOLS: [&str; 10] = [
    "*",
    "write_file",
    "edit_file",
    "write",
    "edit",
    "multiedit",
    "notebookedit",
    "patch",
    "apply_patch",
    "replace",
];

/// Other agents' keys that mean nothing here, and take no right away there.
const IGNORED_KEYS: [&str; 9] = [
    "name",
    "color",
    "mode",
    "temperature",
    "maxTurns",
    "skills",
    "memory",
    "background",
    "mcpServers",
];

/// Claude Code's. No API knows them.
const MODEL_ALIASES: [&str; 5] = ["inherit", "haiku", "sonnet", "opus", "fable"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Role {
    pub description: String,
    pub read_only: bool,
    #[serde(skip)]
    pub instructions: String,
    model: Option<String>,
    #[serde(alias = "effort")]
    reasoning_effort: Option<String>,
    context_window: Option<u32>,
    tools: Option<Tools>,
    #[serde(rename = "disallowedTools")]
    disallowed_tools: Option<Tools>,
    #[serde(rename = "permissionMode")]
    permission_mode: String,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of tools")]
enum Tools {
    Line(String),
    List(Vec<String>),
    /// opencode's form, in which a tool that is not named is on.
    Switches(BTreeMap<String, bool>),
}

impl Role {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut role, instructions) = with_front_matter::<Self>(text)?;
        // A key that is misspelt must not leave a role with more rights than was meant.
        if let Some(key) = role.others.keys().find(|key| !IGNORED_KEYS.contains(&key.as_str())) {
            bail!("its front matter has the unknown key {key:?}");
        }

        role.instructions = instructions;
        role.model.take_if(|model| MODEL_ALIASES.contains(&model.as_str()));
        role.read_only |= role.permission_mode == "plan"
            || role.tools.as_ref().is_some_and(|tools| !tools.can_write())
            || role.disallowed_tools.as_ref().is_some_and(Tools::can_write);
        Ok(role)
    }

    /// Another model may refuse the effort and the output limit that suit the profile's.
    pub fn applied_to(&self, profile: &Settings) -> Settings {
        let mut settings = profile.clone();
        if let Some(model) = &self.model {
            settings.model = model.clone();
            settings.reasoning_effort = None;
            settings.max_output_tokens = None;
        }

        settings.reasoning_effort = self.reasoning_effort.clone().or(settings.reasoning_effort);
        settings.context_window = self.context_window.unwrap_or(profile.context_window).max(2048);
        settings.read_only |= self.read_only;
        settings
    }
}

impl Tools {
    fn can_write(&self) -> bool {
        match self {
            Self::Line(line) => line.split(',').any(names_writing_tool),
            Self::List(names) => names.iter().any(|name| names_writing_tool(name)),
            Self::Switches(switches) => {
                let has = |state| {
                    switches.iter().any(|(name, is_on)| *is_on == state && names_writing_tool(name))
                };
                has(true) || !has(false)
            }
        }
    }
}

/// What follows a bracket narrows a tool, as in `Bash(gh pr edit:*)`.
fn names_writing_tool(entry: &str) -> bool {
    let names = entry.split('(').next().unwrap_or_default().to_lowercase();
    names.split_whitespace().any(|name| WRITING_TOOLS.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_reads_the_same_however_it_was_saved() {
        let clean =
            "---\ndescription: >\n  Finds\n  faults\nread_only: true\n---\nLook.\n---\nReport.\n";
        let saved =
            format!("\u{feff}\n{}", clean.replace("---\nL", "--- \nL").replace('\n', "\r\n"));
        for text in [clean, &saved] {
            let role = Role::parse(text).unwrap();
            assert_eq!(role.description.trim(), "Finds faults");
            assert!(role.read_only);
            assert_eq!(role.instructions, "Look.\n---\nReport.");
        }
        assert_eq!(Role::parse("Just text.").unwrap().instructions, "Just text.");
    }

    fn with(front_matter: &str) -> Role {
        Role::parse(&format!("---\n{front_matter}\n---\n")).unwrap()
    }

    #[test]
    fn a_role_that_is_left_no_writing_tool_is_read_only() {
        for reading in [
            "tools: Read, Grep, Bash(git diff:*)",
            "tools: [read_file, bash, TodoWrite]",
            "tools: Bash(gh pr edit:*)",
            "tools: []",
            "tools: { write: false, edit: false }",
            "disallowedTools: Write, Edit",
            "permissionMode: plan",
            "tools: Write\nread_only: true",
        ] {
            assert!(with(reading).read_only, "{reading}");
        }
        for writing in [
            "color: red",
            "tools: Read, Edit",
            "tools:\n- write_file",
            "tools: '*'",
            "tools: { bash: false }",
            "disallowedTools: WebFetch",
        ] {
            assert!(!with(writing).read_only, "{writing}");
        }
    }

    #[test]
    fn another_agents_word_for_a_model_stands_for_the_profiles() {
        assert_eq!(with("model: inherit").model, None);
        assert_eq!(with("model: sonnet").model, None);
        assert_eq!(with("model: claude-sonnet-5-6").model.unwrap(), "claude-sonnet-5-6");
    }

    #[test]
    fn a_role_that_may_have_been_meant_to_be_read_only_is_refused() {
        for text in
            ["---\nreadonly: true\n---\n", "---\nread_only: yes\n---\n", "---\nread_only: true\n"]
        {
            assert!(Role::parse(text).is_err(), "{text}");
        }
    }
}

//! MCP tools that cannot go into a request: too many, too large, or with a schema that providers
//! refuse. The model looks them up and calls them through two tools of ours, so it loses none.

use std::cmp::Reverse;

use agentd_core::text::shorten;
use serde_json::Value;

use crate::model::ToolSpec;

pub const OWN_TOOLS: [&str; 2] = ["find_tools", "call_tool"];

/// The most that OpenAI and Groq take in a request.
const MOST_TOOLS: usize = 128;
const MOST_FOUND: usize = 10;
const MAX_LIST_CHARACTERS: usize = 4000;

#[derive(Default)]
pub struct Catalogue {
    pub tools: Vec<ToolSpec>,
}

impl Catalogue {
    /// Adds to `offered` those of `tools` that a request can hold, and keeps the others.
    pub fn offer_or_keep(
        &mut self,
        tools: impl Iterator<Item = ToolSpec>,
        offered: &mut Vec<ToolSpec>,
        context_window: u32,
    ) {
        // A token is about four bytes, so this is a quarter of the window.
        let mut room = context_window as usize;
        for tool in tools {
            let has_slot = offered.len() + OWN_TOOLS.len() < MOST_TOOLS;
            if has_slot && tool.bytes() <= room && is_portable(&tool.schema) {
                room -= tool.bytes();
                offered.push(tool);
            } else {
                self.tools.push(tool);
            }
        }
    }

    pub fn names(&self) -> String {
        let names: Vec<&str> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
        shorten(&names.join(", "), MAX_LIST_CHARACTERS).into()
    }

    /// The best matches first. A schema is never cut, so the last may go past `most_bytes`.
    pub fn find(&self, query: &str, most_bytes: usize) -> String {
        let mut found: Vec<_> =
            self.tools.iter().filter(|tool| relevance(tool, query) > 0).collect();
        found.sort_by_cached_key(|tool| Reverse(relevance(tool, query)));
        if found.is_empty() {
            return format!("No tool matches. They are: {}", self.names());
        }

        let mut text = String::new();
        for ToolSpec { name, description, schema } in found.into_iter().take(MOST_FOUND) {
            text += &format!("{name}: {description}\nIts arguments: {schema}\n\n");
            if text.len() >= most_bytes {
                break;
            }
        }
        text
    }
}

fn relevance(tool: &ToolSpec, query: &str) -> usize {
    let name = tool.name.to_lowercase();
    let description = tool.description.to_lowercase();
    let points = |word: &str| match word {
        "" => 0,
        _ if name == word => 100,
        _ if name.contains(word) => 3,
        _ => usize::from(description.contains(word)),
    };
    query.to_lowercase().split([' ', ',']).map(points).sum()
}

/// Anthropic refuses other characters in a property's name, and OpenAI an array without `items`.
fn is_portable(schema: &Value) -> bool {
    let is_plain = |name: &String| {
        (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    match schema {
        Value::Array(schemas) => schemas.iter().all(is_portable),
        Value::Object(fields) => {
            let lacks_items = schema["type"] == "array" && schema["items"].is_null();
            let mut properties = schema["properties"].as_object().into_iter().flatten();
            !lacks_items
                && properties.all(|(name, _)| is_plain(name))
                && fields.values().all(is_portable)
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(name: &str, description: &str) -> ToolSpec {
        ToolSpec { name: name.into(), description: description.into(), schema: json!({}) }
    }

    #[test]
    fn a_schema_is_checked_at_every_depth() {
        let with = |inner: Value| json!({ "properties": { "a": { "anyOf": [inner] } } });
        assert!(is_portable(&with(json!({ "properties": { "b.c-d": { "$ref": "#/$defs/e" } } }))));
        assert!(!is_portable(&with(json!({ "properties": { "filter[id]": {} } }))));
        assert!(!is_portable(&with(json!({ "type": "array" }))));
    }

    #[test]
    fn tools_leave_most_of_a_small_window_to_the_work() {
        let mut catalogue = Catalogue::default();
        let mut offered = Vec::new();
        let tools = ["a", "b", "c"].map(|name| tool(name, &"x".repeat(2000)));
        catalogue.offer_or_keep(tools.into_iter(), &mut offered, 4096);
        assert_eq!(offered.len(), 2);
        assert_eq!(catalogue.names(), "c");
    }

    #[test]
    fn a_name_comes_before_a_word_in_a_description() {
        let tools = vec![tool("a", "Like close"), tool("close_all", ""), tool("close", "")];
        let found = Catalogue { tools }.find("Close", 1000);
        let names: Vec<_> = found.split_terminator("\n\n").map(|it| it.split(':').next()).collect();
        assert_eq!(names, ["close", "close_all", "a"].map(Some));
    }
}

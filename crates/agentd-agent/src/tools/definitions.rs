//! The built-in tools. A tool's doc comment is its description for the model.

use agentd_core::outcome::Outcome;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::ToolSpec;

pub const ASK_OPERATOR: &str = "ask_operator";
pub const DELEGATE: &str = "delegate";
pub const END_SESSION: &str = "end_session";
pub const SLEEP: &str = "sleep";
pub const START_TASK: &str = "start_task";
pub const WAIT_TASKS: &str = "wait_tasks";
pub const CHILD_TOOLS: [&str; 4] = [START_TASK, WAIT_TASKS, "message_task", "stop_task"];

/// Whether a call of `tool` can leave something in the container that a later one lacks.
pub fn leaves_traces(tool: &str) -> bool {
    let harmless = ["read_file", "read_image", ASK_OPERATOR, SLEEP, END_SESSION];
    !harmless.contains(&tool) && !CHILD_TOOLS.contains(&tool)
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Tool {
    /// Read a text file, with line numbers. offset is the first line, from 1, and limit the number
    /// of lines.
    ReadFile { path: String, offset: Option<usize>, limit: Option<usize> },
    /// Look at a PNG, JPEG, GIF or WebP file.
    ReadImage { path: String },
    /// Create or replace a file, and any missing folders.
    WriteFile { path: String, content: String },
    /// Replace old_text, which must occur exactly once in the file, with new_text.
    EditFile { path: String, old_text: String, new_text: String },
    /// Run a command in a new shell, in the clone, with no input. After timeout_seconds (600 by
    /// default) it is killed with all that it started. With background it has no default timeout:
    /// you get a job's id at once, and are told when it ends.
    Bash { command: String, timeout_seconds: Option<u32>, background: Option<bool> },
    /// Read more of an output that was cut, or of a job's. offset and limit are in bytes.
    ReadOutput { id: String, offset: Option<u64>, limit: Option<usize> },
    /// List the background jobs.
    ListJobs {},
    /// Wait until a job ends, for at most timeout_seconds (600 by default).
    WaitJob { id: String, timeout_seconds: Option<u32> },
    /// End a job, with all that it started.
    CancelJob { id: String },
    /// Hand a task to a subagent, and get its report. It sees nothing of this conversation, so tell
    /// it all that it needs. With background you get a job's id at once.
    Delegate { task: String, role: Option<String>, background: Option<bool> },
    /// Ask the operator, who may be away, and wait for the answer. Use it only for what you cannot
    /// find out or decide yourself. timeout_seconds can end a short wait. A long one pauses the
    /// session, at no cost, until the answer comes.
    AskOperator { question: String, timeout_seconds: Option<u32> },
    /// Wait for minutes, hours or days. Unless a job runs, a long wait pauses the session at no cost.
    Sleep { seconds: u32 },
    /// Start a child task, and get its id at once. It runs in a container of its own and sees
    /// nothing of this conversation, so put all that it needs into request. If it has your
    /// repository, it starts from your files as they are now.
    StartTask { profile: String, request: String, title: Option<String> },
    /// Wait until these child tasks, or without ids all open ones, have ended, or until one has a
    /// question, fails or stalls. A long wait pauses the session at no cost. A child's work comes as
    /// the branch agentd/ID, and is published only if you merge it: commit your own changes, then
    /// run git merge agentd/ID.
    WaitTasks { ids: Option<Vec<String>> },
    /// Answer a child task's question, or send it a message. One that has ended or failed goes on
    /// with it. If you cannot answer a question, pass it on with ask_operator.
    MessageTask { id: String, text: String },
    /// Stop a child task, and those that it has started.
    StopTask { id: String },
    /// End the session: success if the task is done, blocked if something outside your reach is in
    /// the way, nothing_ready if there is nothing to do, work_failed if you tried and failed.
    /// evidence is your answer to the operator: what you did, and what you saw. If you
    /// changed files, title names the change in one line, like a commit's subject.
    EndSession { outcome: Verdict, evidence: String, title: Option<String> },
    /// Get the descriptions and the schemas of further tools, by a name or by a few words. Use
    /// them through call_tool.
    FindTools { query: String },
    /// Call a tool that find_tools has described. arguments is a JSON object, as text.
    #[serde(rename = "call_tool")]
    CallFound {
        name: String,
        #[schemars(with = "String")]
        arguments: Value,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Verdict {
    Success,
    Blocked,
    NothingReady,
    WorkFailed,
}

impl Verdict {
    /// The one that `reply` names. Those that are ordinary words count only at its start.
    pub fn named_by(reply: &str) -> Option<Self> {
        let reply = reply.to_lowercase();
        let words = reply.split(|c: char| !c.is_alphabetic() && c != '_');
        let words = words.map(|word| word.trim_matches('_'));
        let mut words = words.filter(|word| !["", "outcome"].contains(word));

        let first = words.next();
        let mut names = first.into_iter().chain(words.filter(|word| word.contains('_')));
        names.find_map(|name| serde_json::from_value(name.into()).ok())
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Success => Self::Success,
            Verdict::Blocked => Self::Blocked,
            Verdict::NothingReady => Self::NothingReady,
            Verdict::WorkFailed => Self::WorkFailed,
        }
    }
}

pub fn built_in() -> Vec<ToolSpec> {
    let schema = schemars::schema_for!(Tool).to_value();
    schema["oneOf"].as_array().into_iter().flatten().map(spec_of).collect()
}

/// `variant` is the schema of one variant of `Tool`.
fn spec_of(variant: &Value) -> ToolSpec {
    let mut schema = variant["properties"]["arguments"].clone();
    let mut fields = schema["properties"].as_object().cloned().unwrap_or_default();
    // Not every provider knows lists of types, or formats.
    for field in fields.values_mut().filter(|field| field["type"].is_array()) {
        let items = field.get("items").cloned();
        *field = json!({ "type": field["type"][0] });
        if let Some(items) = items {
            field["items"] = items;
        }
    }
    schema["properties"] = fields.into();

    let one_line = |value: &Value| value.as_str().unwrap_or_default().replace('\n', " ");
    ToolSpec {
        name: one_line(&variant["properties"]["name"]["const"]),
        description: one_line(&variant["description"]),
        schema,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_are_plain_and_keep_the_order_of_their_fields() {
        let specs = built_in();
        assert!(specs.iter().all(|spec| !spec.name.is_empty() && !spec.description.is_empty()));
        assert!(specs.iter().all(|spec| !spec.schema.to_string().contains("$ref")));
        assert_eq!(
            specs[0].schema["properties"].to_string(),
            r#"{"path":{"type":"string"},"offset":{"type":"integer"},"limit":{"type":"integer"}}"#
        );
        assert_eq!(specs[0].schema["required"], json!(["path"]));

        let wait = specs.iter().find(|spec| spec.name == WAIT_TASKS).unwrap();
        let list = json!({ "type": "array", "items": { "type": "string" } });
        assert_eq!(wait.schema["properties"]["ids"], list);
    }
}

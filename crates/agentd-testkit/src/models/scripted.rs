//! A model that has any of the real agents run a list of commands.

use axum::Router;
use serde_json::{Value, json};

use super::{Turn, model};

/// Has whichever agent asks run `commands`, one in each turn, and then says "Done."
pub fn scripted_model(commands: Vec<String>) -> Router {
    model(move |request| {
        let whole = request.to_string();
        let step = (0..commands.len()).find(|step| !whole.contains(&format!("# step {step}.")));
        let Some(command) = step.map(|step| format!("{} # step {step}.", commands[step])) else {
            return Turn::say("Done.");
        };

        shell_call(request, &command).unwrap_or_else(|| Turn::say("Done."))
    })
}

/// `None` if the request offers no shell, as when an agent only wants a title.
pub(super) fn shell_call(request: &Value, command: &str) -> Option<Turn> {
    let whole = request.to_string();
    // Codex offers one tool, which takes a script that calls its others.
    if whole.contains("tools.exec_command") {
        let script = format!("text(await tools.exec_command({}))", json!({ "cmd": command }));
        return Some(Turn { calls: vec![("exec".into(), script)], ..Turn::default() });
    }

    let mut names = request["tools"].as_array()?.iter().filter_map(|tool| tool["name"].as_str());
    let name = names.find(|name| name.eq_ignore_ascii_case("bash"))?;
    Some(if whole.contains("ask_operator") {
        Turn::call(name, json!({ "command": command }))
    } else {
        Turn::call(name, json!({ "command": command, "description": "Do the task" }))
    })
}

//! A model that has any of the real agents run a list of commands.

use axum::Router;
use serde_json::json;

use super::{Turn, model};

/// Has whichever agent asks run `commands`, one in each turn, and then says "Done."
pub fn scripted_model(commands: Vec<String>) -> Router {
    model(move |request| {
        let whole = request.to_string();
        let step = (0..commands.len()).find(|step| !whole.contains(&format!("# step {step}.")));
        let Some(command) = step.map(|step| format!("{} # step {step}.", commands[step])) else {
            return Turn::say("Done.");
        };

        let tools = request["tools"].as_array().into_iter().flatten();
        let mut names = tools.filter_map(|tool| tool["name"].as_str());
        match names.find(|name| name.eq_ignore_ascii_case("bash")) {
            // Codex offers one tool, which takes a script that calls its others.
            _ if whole.contains("tools.exec_command") => {
                let script =
                    format!("text(await tools.exec_command({}))", json!({ "cmd": command }));
                Turn { calls: vec![("exec".into(), script)], ..Turn::default() }
            }
            Some(name) if whole.contains("ask_operator") => {
                Turn::call(name, json!({ "command": command }))
            }
            Some(name) => {
                Turn::call(name, json!({ "command": command, "description": "Do the task" }))
            }
            None => Turn::say("Done."),
        }
    })
}

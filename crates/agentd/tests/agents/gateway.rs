//! Each agent does its work with a key that it never holds, and is metered.

use agentd_testkit::{Authority, CALL_USAGE, MODEL_KEY, Server, rig_for_example, scripted_model};

/// What the model has the agent run. It saves every variable in the container, where no mask
/// applies.
const COMMAND: &str = "echo changed > README; \
                       cat /proc/[0-9]*/environ > /seen/environments 2>/dev/null; \
                       cp -r ~/.[a-z]* /seen/; \
                       true";

fn run_example(agent: &str) {
    let authority = Authority::default();
    let model = Server::start(scripted_model(vec![COMMAND.into()]), Some(&authority));
    let rig = rig_for_example(agent, &model, &authority);

    let session = rig
        .session(&["run", "dev", "origin", "--timeout", "3m", "--request", "Change the README"])
        .ended("success");
    assert!(rig.cli(&["diff", "last"]).text().contains("+changed"), "{}", session.output());

    let is_call = |head: &String| head.starts_with("POST") && !head.contains("count_tokens");
    let calls: Vec<String> = model.requests().into_iter().filter(is_call).collect();
    assert!(calls.len() >= 2, "{calls:#?}");
    assert!(calls.iter().all(|head| head.contains(MODEL_KEY)), "{calls:#?}");

    let [input, output, cache_read] = CALL_USAGE.map(|tokens| tokens * calls.len() as u64);
    let usage = &session.json["usage"];
    assert_eq!(usage["input_tokens"], input);
    assert_eq!(usage["output_tokens"], output);
    assert_eq!(usage["cache_read_tokens"], cache_read);

    assert!(rig.files_with("agentd-placeholder-").contains("seen/environments"));
    assert_eq!(rig.files_with(MODEL_KEY), "");
}

#[test]
fn the_built_in_agent_works_through_the_gateway() {
    run_example("built-in");
}

#[test]
fn claude_code_works_through_the_gateway() {
    run_example("claude-code");
}

#[test]
fn codex_works_through_the_gateway() {
    run_example("codex");
}

#[test]
fn opencode_works_through_the_gateway() {
    run_example("opencode");
}

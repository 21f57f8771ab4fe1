//! The real agents, each with its shipped example, against a scripted model and no other host.

use std::fs;

use agentd_testkit::{Authority, CALL_USAGE, Image, Rig, Server, project, scripted_model};
use toml::{Table, Value};

const KEY: &str = "sk-real-7Yb6Nc3Hd5Jg0KpUa2Zr8Tq1";

/// What the model has the agent run. It saves every variable in the container, where no mask applies.
const COMMAND: &str = "echo changed > README; cat /proc/[0-9]*/environ > /seen/environments 2>/dev/null; cp -r ~/.[a-z]* /seen/; true";

/// `redirect` is shell code that points the agent at `$BASE`.
fn run_example(agent: &str, redirect: &str) {
    let (mut rig, authority) = (Rig::default(), Authority::default());
    let model = Server::start(scripted_model(COMMAND), Some(&authority));
    let host = format!("host.containers.internal:{}", model.port);
    let installed =
        std::env::var("AGENTD_TEST_AGENTS").expect("scripts/test-agents installs the agents");

    let mut example: Table = fs::read_to_string(project().join(format!("examples/{agent}.toml")))
        .unwrap()
        .parse()
        .unwrap();
    let profile = &mut example["profiles"][0];
    let name = profile["name"].as_str().unwrap().to_owned();
    let script = profile["command"][2].as_str().unwrap();
    profile["command"][2] =
        Value::from(format!("BASE=https://{host}; PATH=/agent/bin:$PATH; {redirect}\n{script}"));
    profile["base_image"] = Image::Host.name().into();
    profile["credentials"][0]["hosts"] = vec![host].into();
    profile["credentials"][0]["source"] = "KEY".into();
    assert_eq!(profile["network"].to_string(), r#"{ allow = [], mode = "allowlist" }"#);
    rig.profiles = format!(
        "{example}{}[[profiles.mounts]]\nsource = \"{installed}/{agent}\"\ntarget = \"/agent\"\n\
         [[profiles.mounts]]\nsource = \"seen\"\ntarget = \"/seen\"\nread_only = false",
        Image::HOST_MOUNTS
    );
    rig.sh("mkdir seen").exits(0);
    rig.env.insert("KEY", KEY.into());
    rig.trust(&authority).start();

    let session = rig
        .session(&["run", &name, "origin", "--timeout", "3m", "--request", "Change the README"])
        .ended("success");
    assert!(rig.cli(&["diff", "last"]).text().contains("+changed"), "{}", session.output());
    let is_call = |head: &String| head.starts_with("POST") && !head.contains("count_tokens");
    let calls: Vec<String> = model.requests().into_iter().filter(is_call).collect();
    assert!(calls.len() >= 2 && calls.iter().all(|head| head.contains(KEY)), "{calls:#?}");
    let usage = ["input_tokens", "output_tokens", "cache_read_tokens"]
        .map(|kind| session.json["usage"][kind].as_u64().unwrap());
    assert_eq!(usage, CALL_USAGE.map(|tokens| tokens * calls.len() as u64));
    assert!(rig.files_with("agentd-placeholder-").contains("seen/environments"));
    assert_eq!(rig.files_with(KEY), "");
}

#[test]
fn claude_code_works_through_the_gateway() {
    run_example("claude-code", "export ANTHROPIC_BASE_URL=$BASE");
}

#[test]
fn codex_works_through_the_gateway() {
    run_example(
        "codex",
        r#"mkdir ~/.codex; echo "openai_base_url = \"$BASE/v1\"" > ~/.codex/config.toml"#,
    );
}

#[test]
fn opencode_works_through_the_gateway() {
    run_example("opencode", "export ANTHROPIC_BASE_URL=$BASE/v1");
}

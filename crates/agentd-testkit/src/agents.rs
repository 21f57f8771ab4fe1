//! The real agents, each with its shipped example, set up to reach a scripted model and nothing
//! else.

use std::fs;

use toml::{Table, Value};

use crate::{Authority, Image, Rig, Server, project};

pub const MODEL_KEY: &str = "sk-real-7Yb6Nc3Hd5Jg0KpUa2Zr8Tq1";

/// Where the scripts have installed a package from npm.
pub fn installed(name: &str) -> String {
    format!(
        "{}/{name}",
        std::env::var("AGENTD_TEST_AGENTS").expect("the scripts install the agents")
    )
}

/// Shell code that points the agent at `$BASE`.
fn redirect(agent: &str) -> &str {
    match agent {
        "claude-code" => "export ANTHROPIC_BASE_URL=$BASE",
        "codex" => {
            r#"mkdir ~/.codex; echo "openai_base_url = \"$BASE/v1\"" > ~/.codex/config.toml"#
        }
        _ => "export ANTHROPIC_BASE_URL=$BASE/v1",
    }
}

/// A script that runs the container's copy of agentd with `first_words`. Init writes no launcher
/// into the machine's `/usr`, which these containers mount.
pub fn agentd_script(first_words: &str) -> String {
    let loader = "$(ls /agentd/guest/ld.so 2>/dev/null)";
    format!("#!/bin/sh\nexec {loader} /agentd/guest/agentd {first_words} \"$@\"\n")
}

/// Its profile is `dev`, and has the rig's folder `seen` at `/seen`. Its `agentd` is `seen/bin/agentd`.
pub fn rig_for_example(agent: &str, model: &Server, authority: &Authority) -> Rig {
    let mut rig = Rig::default();
    let host = format!("host.containers.internal:{}", model.port);
    let example = fs::read_to_string(project().join(format!("examples/{agent}.toml"))).unwrap();
    let mut example: Table = example.parse().unwrap();
    let profile = &mut example["profiles"][0];
    assert_eq!(profile["network"].to_string(), r#"{ allow = [], mode = "allowlist" }"#);
    profile["name"] = "dev".into();
    profile["base_image"] = Image::Host.name().into();

    let mut mounts = Image::HOST_MOUNTS.to_owned()
        + "[[profiles.mounts]]\nsource = \"seen\"\ntarget = \"/seen\"\nread_only = false\n";
    if let Some(built_in) = profile.get_mut("agent") {
        built_in["base_url"] = format!("https://{host}").into();
        built_in["api_key_source"] = "KEY".into();
        // The example's own host implies this.
        built_in.as_table_mut().unwrap().insert("api".into(), "messages".into());
    } else {
        let script = profile["command"][2].as_str().unwrap();
        profile["command"][2] = Value::from(format!(
            "BASE=https://{host}; PATH=/seen/bin:/agent/bin:$PATH; {}\n{script}",
            redirect(agent)
        ));
        let credential = &mut profile["credentials"][0];
        credential["hosts"] = vec![host].into();
        credential["source"] = "KEY".into();
        mounts += &format!(
            "[[profiles.mounts]]\nsource = \"{}\"\ntarget = \"/agent\"\n",
            installed(agent)
        );
    }

    rig.profiles = format!("{example}{mounts}");
    rig.sh("mkdir -p seen/bin; install /dev/null seen/bin/agentd").exits(0);
    fs::write(rig.dir.join("seen/bin/agentd"), agentd_script("/usr/local/bin/agentd")).unwrap();
    rig.env.insert("KEY", MODEL_KEY.into());
    rig.trust(authority).start();
    rig
}

//! The commands that need no daemon, and the files that the project ships.

use std::fs;

use agentd_testkit::{Image, Output, Rig, project};
use serde_json::json;

#[test]
fn check_and_the_daemon_report_the_same_problems() {
    let mut rig = Rig::default();
    rig.profile(
        "dev",
        Image::Busybox,
        "repo = \"https://me:hunter2@example.com/a\"\ntimeout = \"soon\"",
    )
    .write_config();

    for command in ["check", "daemon"] {
        let output = rig
            .cli(&[command])
            .exits(2)
            .says("2 problems")
            .says("line 9: repo = ")
            .says("line 10: timeout = \"soon\"");
        assert!(!output.stderr.contains("hunter2"));
    }

    assert_eq!(rig.cli(&["check", "--json"]).json()["problems"].as_array().unwrap().len(), 2);
    rig.cli(&["check", "--config", "absent.toml"]).exits(2).says("absent.toml");
}

#[test]
fn clients_work_while_a_profile_is_broken() {
    let mut rig = Rig::with(Image::Busybox, "");
    rig.profiles += "[[profiles]]\nname = = broken";
    rig.write_config();

    rig.run("true");
}

#[test]
fn the_shipped_example_is_valid() {
    let rig = Rig::default();

    let example = project().join("examples/agentd.toml");
    let checked =
        rig.cli(&["check", "--json", "--config", example.to_str().unwrap()]).exits(0).json();
    assert!(checked["profiles"].as_array().unwrap().contains(&json!("runa")));

    for agent in ["claude-code", "codex", "opencode"] {
        let example = project().join(format!("examples/{agent}.toml"));
        rig.cli(&["check", "--config", example.to_str().unwrap()]).exits(0);
    }
}

#[test]
fn the_demo_runs_twice_and_shows_a_sealed_record() {
    let rig = Rig::default();
    for records in ["1 record", "2 records"] {
        let demo = Output::of(rig.command(&["demo"]).env("XDG_STATE_HOME", &rig.dir)).exits(0);
        demo.says("[masked:DEMO_TOKEN]")
            .says("1 file changed")
            .says(&format!("Checked {records}: all is intact"));
    }
}

#[test]
fn schedule_lists_the_next_fires_in_each_zone() {
    let mut rig = Rig::default();
    rig.profile(
        "berlin",
        Image::Busybox,
        "schedule = \"30 2 * * *\"\ntimezone = \"Europe/Berlin\"",
    );
    rig.profile("local", Image::Busybox, "schedule = \"@daily\"");
    rig.profile("manual", Image::Busybox, "");
    rig.profile("never", Image::Busybox, "schedule = \"0 0 30 2 *\"").write_config();

    let words = ["schedule", "--after", "2025-03-29T12:00:00Z", "--count", "1", "--json"];
    let expected = json!([
        { "profile": "berlin", "next": ["2025-03-30T03:00:00+02:00"] },
        { "profile": "local", "next": ["2025-03-30T00:00:00+09:00"] },
        { "profile": "never", "next": [] },
    ]);
    assert_eq!(Output::of(rig.command(&words).env("TZ", "JST-9")).json(), expected);
    assert!(rig.cli(&["schedule", "never"]).text().ends_with("0 0 30 2 *  never"));
}

#[test]
fn doctor_passes_here_and_names_the_remedy_for_a_missing_image() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "").write_config();

    let mut healthy = rig.cli(&["doctor"]).exits(0);

    for check in [
        "podman",
        "runtime",
        "storage driver",
        "subuids",
        "lingering",
        "cgroup controllers",
        "is present",
    ] {
        healthy = healthy.says(check);
    }

    rig.profiles += r#"
        [[profiles]]
        name = "lost"
        base_image = "localhost/agentd-absent"
        command = ["true"]"#;
    rig.start().cli(&["doctor"]).exits(1).says("podman build -t localhost/agentd-absent");
    rig.cli(&["run", "lost", "origin"]).exits(6).says("localhost/agentd-absent is not here");
    rig.cli(&["run", "lost"]).exits(2).says("has no repo");
}

#[test]
fn bad_usage_is_2_and_no_daemon_is_6() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "").write_config();

    rig.cli(&["run", "dev"]).exits(6).says("start one with agentd daemon");

    rig.start();
    fs::File::create(rig.dir.join("huge")).unwrap().set_len(33 << 20).unwrap();

    for (words, remedy) in [
        (&["run", "deb"][..], "dev"),
        (&["run", "dev", "--timeout", "5"], "90s"),
        (&["run", "dev", "--input", "absent"], "absent"),
        (&["run", "dev", "--input", "huge"], "32.0 MiB"),
        (&["run", "dev", "--input", "origin/README", "--input", "./origin/README"], "rename one"),
        (&["run", "dev", "https://me:hunter2@example.com/a"], "repo_token_source"),
        (&["show", "ffff"], "ps --all"),
        (&["ps", "--outcome", "fine"], "nothing_ready"),
    ] {
        assert!(!rig.cli(words).exits(2).says(remedy).stderr.contains("hunter2"));
    }

    assert!(rig.sessions().is_empty());
}

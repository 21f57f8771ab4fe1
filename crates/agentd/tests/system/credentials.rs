//! Credentials reach the session, and nothing else.

use std::fs;

use agentd_testkit::{Image, Rig, Server, Signal, podman, scripted_model, until};
use serde_json::json;

use crate::network::{HOST, TALK};

const KEY: &str = "sk-test-4eC39HqLyjWDarjtT1zdp7dc";
const PEM: &str =
    "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG\n9w0BAQEFAASCBKcwggSj\n-----END KEY-----\n";

#[test]
fn the_file_of_variables_serves_where_the_environment_has_none() {
    let mut rig = Rig::default();
    let more = "credentials = [{ name = \"A\", source = \"A\" }, { name = \"B\", source = \"B\" }]";
    rig.sh("printf 'A=from-the-file\\r\\nB=from-the-file\\r\\n' > credentials.env").exits(0);
    rig.env.insert("B", "from-outside".into());
    rig.profile("dev", Image::Busybox, more).start();

    assert_eq!(rig.cli(&["check"]).exits(0).stderr, "");
    assert_eq!(rig.run("echo ${#A} ${#B} $A").output(), "13 12 [masked:A]\n");

    rig.sh("echo a-bare-key >> credentials.env").exits(0);
    rig.cli(&["check"]).exits(2).says("credentials.env: line 3");
}

fn rig() -> Rig {
    let mut rig = Rig::default();
    rig.env.insert("SOURCE", KEY.into());
    rig.profile("dev", Image::Glibc, "credentials = [{ name = \"KEY\", source = \"SOURCE\" }]")
        .start();
    rig
}

#[test]
fn each_source_is_read_at_each_run_and_arrives_unchanged() {
    let mut rig = Rig::default();
    rig.env.insert("SOURCE", KEY.into());
    let sources = r#"credentials = [
        { name = "A", source = "SOURCE" },
        { name = "B", file = "pem" },
        { name = "C", command = ["cat", "line"] },
    ]"#;
    rig.profile("dev", Image::Busybox, sources).start();
    fs::write(rig.dir.join("pem"), PEM).unwrap();

    for value in ["first-value", "rotated-value"] {
        fs::write(rig.dir.join("line"), format!("{value}\r\n")).unwrap();
        fs::write(rig.dir.join("expected"), format!("{KEY}|{PEM}|{value}")).unwrap();

        let session = rig.run("printf '%s|%s|%s' \"$A\" \"$B\" \"$C\" | sha256sum");

        assert_eq!(session.output().trim_end(), rig.sh("sha256sum < expected").text());
        assert_eq!(session.json["credentials"], serde_json::json!(["A", "B", "C"]));
    }
}

#[test]
fn a_value_is_in_no_file_no_command_line_and_no_inspection() {
    let rig = rig();

    let script = "
        echo $KEY
        printf %.9s $KEY >&2
        sleep 0.1
        echo ${KEY:9} >&2
        echo u:$KEY | base64 -w 16
        pause";
    let session = rig.paused("dev", script);

    let inspection = podman(&["inspect", &format!("agentd-{}", session.id)]).exits(0);
    assert!(!inspection.stdout.contains(KEY));

    let podmans_files = "set -- $(podman info --format '{{.Store.GraphRoot}} {{.Store.RunRoot}}')
        grep -rlsF -e agentd.owner -e sk-test-4eC39 \
            --exclude-dir=overlay --exclude-dir=vfs -D skip $@";
    assert_ne!(rig.sh(podmans_files).stdout, "");
    assert_eq!(rig.sh(&podmans_files.replace("-e agentd.owner", "")).stdout, "");

    for process in fs::read_dir("/proc").unwrap().flatten() {
        let read = |name: &str| {
            String::from_utf8_lossy(&fs::read(process.path().join(name)).unwrap_or_default())
                .into_owned()
        };
        let words = read("cmdline");
        // Other tests search for the same value.
        assert!(words.starts_with("grep\0") || !words.contains(KEY), "{words}");
        if ["podman\n", "conmon\n"].contains(&read("comm").as_str()) {
            assert!(!read("environ").contains(KEY), "{words}");
        }
    }

    rig.release(&session);
    assert_eq!(rig.wait(&session.id).output().matches("[masked:KEY]").count(), 3);
    assert_eq!(rig.files_with(KEY), "");
}

#[test]
fn a_missing_variable_is_named_at_start_and_fails_only_its_own_runs() {
    let mut rig = Rig::default();
    rig.profile("needy", Image::Busybox, "credentials = [{ name = \"A\", source = \"NOT_SET\" }]");
    let leak = "echo $((40+2))leak; echo $((40+2))leak >&2; exit 3";
    let failing = &format!("credentials = [{{ name = 'A', command = ['sh', '-c', '{leak}'] }}]");
    rig.profile("failing", Image::Busybox, failing).profile("dev", Image::Busybox, "").start();

    assert!(rig.log().contains("NOT_SET"));
    rig.cli(&["run", "needy"]).exits(6).says("NOT_SET is not set");
    rig.cli(&["run", "failing"]).exits(6).says("cannot read the credential A");
    assert_eq!(rig.files_with("42leak"), "");
    rig.run("true");
}

#[test]
fn what_the_session_wrote_into_runa_is_masked() {
    let rig = rig();

    let script = "
        cd .runa
        mkdir d-$KEY
        echo \"key=$KEY\" > d-$KEY/env
        ln d-$KEY/env twin
        ln -s /$KEY link
        chmod 0 twin";
    let session = rig.run(script);

    assert_eq!(session.read("runa/d-[masked:KEY]/env"), "key=[masked:KEY]\n");
    assert_eq!(session.read("runa/twin"), "key=[masked:KEY]\n");
    assert_eq!(
        fs::read_link(session.record.join("runa/link")).unwrap().to_str(),
        Some("/[masked:KEY]")
    );
    assert_eq!(rig.files_with(KEY), "");
    assert_eq!(session.json["masking"], "complete");
}

#[test]
fn a_value_in_the_changes_is_flagged_even_if_binary_or_undone() {
    let rig = rig();
    rig.sh("git clone -q origin mine").exits(0);

    for script in [
        "echo $KEY > env",
        "printf '\\0%s' $KEY > blob",
        "echo $KEY > x; git add x; git commit -qm a; git rm -q x; git commit -qm b",
        "git switch -qc $KEY; git commit -q --allow-empty -m $KEY",
    ] {
        assert_eq!(rig.run(script).json["changes"]["credentials_found"][0], "KEY", "{script}");
        assert!(
            !rig.cli(&["diff", "last"]).says("contain the credential KEY").stdout.contains(KEY)
        );
    }

    agentd_testkit::Output::of(rig.command(&["apply", "last"]).current_dir(rig.dir.join("mine")))
        .exits(0)
        .says("contain the credential KEY");
    assert_eq!(
        rig.run("echo clean > x").json["changes"]["credentials_found"],
        serde_json::json!([])
    );
}

#[test]
fn names_that_grow_by_masking_do_not_stop_the_seal() {
    let rig = Rig::with(
        Image::Busybox,
        r#"credentials = [{ name = "A_LONG_NAME", command = ["echo", "zq"] }]"#,
    );

    let script = "
        cd -P .runa
        touch zq '[masked:A_LONG_NAME]'
        for _ in $(seq 40); do
            mkdir zqzqzqzqzqzqzqzqzqzq
            cd zqzq*
        done";
    let session = rig.run(script);

    assert_eq!(session.json["left_out"]["count"], 1);
    assert!(session.record.join("runa/[masked:A_LONG_NAME]-1").exists());
}

/// The files that hold [`KEY`] in any letter case, but for a clone that is being deleted.
fn files_with_the_key(rig: &Rig) -> String {
    rig.sh(&format!("grep -rliFs --exclude-dir=guest --exclude-dir=trash {KEY} .")).stdout
}

#[test]
fn a_value_that_is_taken_for_a_host_is_masked_and_refused_also_after_a_restart() {
    let mut rig = Rig::default();
    rig.env.insert("SOURCE", KEY.into());
    rig.profiles +=
        "[[notify]]\ncommand = ['sh', '-c', 'cat >> notices']\non = ['approval', 'note']\n";
    let more = "network = { mode = 'allowlist', ask = true, ask_timeout = '1s' }
        credentials = [{ name = 'KEY', source = 'SOURCE' }]";
    rig.profile("dev", Image::Host, more).start();

    let slips = "
        curl -s -H Authorization: $KEY
        curl -s --noproxy '*' $KEY.agentd.test
        curl -s https://$KEY || true";
    let session = rig.paused("dev", &format!("{TALK}; {slips}; pause; {slips}; agentd tell done"));
    rig.end(Signal::SIGKILL);
    rig.start().release(&session);
    let session = rig.wait(&session.id).ended("success");
    until("the notice", || rig.sh("grep done notices").code == 0);

    assert_eq!(files_with_the_key(&rig), "");
    assert_eq!(session.output().matches("holds the value of a credential").count(), 4);
    assert_eq!(session.events("approval_requested").len(), 0);
    let refusals = session.events("connection");
    assert_eq!(refusals.len(), 6);
    for refusal in refusals {
        assert_eq!(refusal["host"], "key.masked.invalid");
        assert_eq!(refusal["allowed"], false);
    }
    rig.cli(&["report"]).says("key.masked.invalid");
}

#[test]
fn a_value_is_masked_in_any_letter_case_in_whatever_a_session_names() {
    let mut rig = Rig::default();
    let model = Server::start(scripted_model(Vec::new()), None);
    rig.env.extend([("SOURCE", KEY.into()), ("OTHER", "another-value".into())]);
    rig.profiles += "[prices]\nm = { input = 1, output = 1 }\n";
    let host = format!("{HOST}:{}", model.port);
    let more = format!(
        "budget = {{ usd = 1 }}
        credentials = [
            {{ name = 'KEY', source = 'SOURCE' }},
            {{ name = 'B', source = 'OTHER', hosts = ['{host}'] }},
        ]"
    );
    rig.profile("dev", Image::Host, &more).start();

    let script = format!(
        r#"{TALK}
        key=$(echo $KEY | tr a-z A-Z)
        echo $key
        echo $key > .runa/$key
        agentd tell $key
        git switch -qc $key
        git commit -q --allow-empty -m work
        curl -s http://{host}/v1/messages -d "{{\"model\": \"$key\"}}""#
    );
    let session = rig
        .session(&["run", "dev", "--request", &script])
        .ended("budget_exceeded")
        .because("the model \"[masked:KEY]\" has no price");

    assert_eq!(files_with_the_key(&rig), "");
    assert_eq!(session.read("runa/[masked:KEY]"), "[masked:KEY]\n");
    assert_eq!(session.json["changes"]["refs"][0]["source"], json!("refs/heads/masked-KEY"));
}

//! Reloading, pausing, shells, stalls and the report.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;

use agentd_testkit::{Image, Output, Process, Rig, Signal, until};
use nix::pty::{Winsize, openpty};
use serde_json::{Value, json};

#[test]
fn a_reload_swaps_a_good_file_in_and_a_bad_one_changes_nothing() {
    let mut rig =
        Rig::with(Image::Busybox, "max_sessions = 1\nenv = { V = \"old\" }\nverify = [\"true\"]");
    let running = rig.paused("dev", "pause; echo $V");
    let queued = rig.detach("dev", "echo $V");

    rig.profiles = rig.profiles.replace("old", "new").replace("sessions = 1", "sessions = 2")
        + "timeout = \"soon\"\n";
    rig.write_config();
    rig.cli(&["reload"]).exits(2).says("nothing has changed").says("timeout = \"soon\"");
    assert_eq!(rig.session(&["show", &queued]).json["state"], "queued");

    rig.profiles = rig.profiles.replace("soon", "1h");
    rig.daemon_keys.insert("pid_file", json!("other.pid"));
    rig.write_config();
    rig.cli(&["reload"]).exits(0).says("pid_file needs a restart");
    assert_eq!(rig.wait(&queued).output(), "new\n");
    rig.release(&running);
    assert_eq!(rig.wait(&running.id).output(), "old\n");

    rig.profile("added", Image::Busybox, "").write_config();
    rig.daemon.as_ref().unwrap().signal(Signal::SIGHUP);
    until("the reload", || rig.log().matches("config.reloaded").count() == 2);
    rig.cli(&["run", "added"]).exits(0);
}

#[test]
fn a_pause_holds_a_reloaded_schedule_across_a_restart_but_not_a_run() {
    let mut rig = Rig::with(Image::Busybox, "");

    rig.cli(&["pause"]).exits(0).says("every schedule");

    rig.end(Signal::SIGKILL);
    rig.start();
    for name in ["held", "freed"] {
        rig.profile(name, Image::Busybox, "schedule = \"* * * * *\"");
    }
    rig.write_config();
    rig.cli(&["reload"]).exits(0);

    rig.cli(&["unpause", "freed"]).says("Paused: dev, held.");

    rig.run("true");
    until("a fire", || rig.sessions().iter().any(|session| session["profile"] == "freed"));
    until("a skipped fire", || {
        rig.cli(&["ps", "--skipped", "--profile", "held"]).stdout.contains("paused")
    });

    assert!(rig.sessions().iter().all(|session| session["profile"] != "held"));
    rig.cli(&["unpause"]).says("No schedule is paused");
}

#[test]
fn a_shell_is_the_sessions_user_on_a_terminal_that_follows_the_operators_size() {
    let rig = Rig::with(Image::Busybox, "");

    let session = rig.paused("dev", "pause");
    let size = |ws_row| Winsize { ws_row, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size(30), None).unwrap();
    let end = || terminal.slave.try_clone().unwrap();
    let mut shell =
        Process(rig.command(&["shell", "last"]).stdin(end()).stdout(end()).spawn().unwrap());
    let mut keyboard = File::from(terminal.master);
    let mut expect = |typed: &str, shown: &str| {
        keyboard.write_all(typed.as_bytes()).unwrap();
        let mut screen = String::new();
        let mut byte = [0];
        while !screen.contains(shown) {
            keyboard.read_exact(&mut byte).unwrap();
            screen.push(byte[0].into());
        }
    };

    expect(
        "echo $(id -un) $PWD $(stty size) $(grep CapEff /proc/self/status)\n",
        "dev /home/dev/repo 30 100 CapEff: 0000000000000000",
    );
    Output::of(std::process::Command::new("stty").args(["rows", "44"]).stdin(end())).exits(0);
    shell.signal(Signal::SIGWINCH);
    expect("until stty size | grep -q 44; do sleep 0.02; done; stty size; exit 7\n", "44 100");

    assert_eq!(shell.exit_code(), 7);

    rig.cli(&["shell", "last", "--", "no-such-program"]).exits(1).says("no-such-program");
    assert_eq!(rig.session(&["stop", "last"]).events("shell").len(), 2);
    rig.cli(&["shell", &session.id]).exits(2).says("not running");

    let log = rig.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let own_lines = lines.filter(|line| line["uid"] == nix::unistd::geteuid().as_raw());
    let actions: Vec<Value> = own_lines.map(|line| line["action"].clone()).collect();
    assert_eq!(actions, ["run", "shell", "shell", "stop"]);
}

#[test]
fn a_silent_session_is_reported_once_and_an_idle_one_is_stopped() {
    let mut rig = Rig::default();
    rig.profiles += r#"[[notify]]
        command = ["sh", "-c", "cat >> notices"]
        on = ["stalled"]
        "#;
    rig.profile("dev", Image::Busybox, "stalled_after = \"500ms\"")
        .profile("hasty", Image::Busybox, "idle_timeout = \"3s\"")
        .start();

    let session = rig.paused("dev", "pause; echo awake; sleep 1.5");
    until("the stall", || {
        rig.cli(&["ps"]).stdout.contains("stalled") && rig.sh("test -s notices").code == 0
    });
    rig.release(&session);

    assert_eq!(rig.wait(&session.id).ended("success").events("stalled").len(), 1);
    assert_eq!(rig.sh("wc -l < notices").text(), "1");

    let asking = rig.detach("hasty", "agentd ask Well");
    let script = "
        for n in 1 2 3 4 5; do
            echo $n
            sleep 1
        done
        echo x > work
        sleep 60";
    let idle = rig.session(&["run", "hasty", "--request", script]);
    assert_eq!(idle.ended("timed_out").because("idle_timeout").json["changes"]["files"], 1);
    rig.cli(&["say", &asking, "Yes"]).exits(0);
    rig.wait(&asking).ended("success");
}

#[test]
fn the_report_sums_up_the_night() {
    let rig = Rig::with(Image::Busybox, "network = { mode = \"allowlist\" }");

    rig.run("echo x > x; wget -q http://unlisted.agentd.test || true");
    rig.cli(&["run", "dev", "--request", "exit 5"]).exits(5);
    let asking = rig.detach("dev", "agentd ask 'Which branch?'");
    until("the question", || rig.cli(&["ps"]).stdout.contains("waiting"));
    let mut report = rig.cli(&["report"]).exits(0);

    for part in [
        "3 sessions",
        "1 success, 1 waiting, 1 work_failed",
        "asks: Which branch?",
        "exited with code 5",
        "1 file changed",
        "unlisted.agentd.test:80  1 time",
    ] {
        report = report.says(part);
    }

    let later = rig.cli(&["report", "--json", "--since", "2999-01-01"]).json();
    assert_eq!(later["waiting"][0]["session_id"], json!(asking));
    assert_eq!(later["failed"], json!([]));
    rig.cli(&["stop", &asking]).exits(0);
}

#[test]
fn init_writes_a_valid_config_and_never_over_one() {
    let rig = Rig::default();

    for agent in ["built-in", "claude-code", "codex", "opencode"] {
        let home = rig.dir.join(agent);
        let cli = |words: &[&str]| {
            Output::of(rig.command(words).env_remove("AGENTD_CONFIG").env("XDG_CONFIG_HOME", &home))
        };
        cli(&["init", agent]).exits(0).says("agentd service install");
        cli(&["check"]).exits(0);
        let image = agent.replace("built-in", "base");
        assert!(home.join(format!("agentd/images/{image}/Containerfile")).exists());
        assert_eq!(home.join("agentd/credentials.env").metadata().unwrap().mode() & 0o777, 0o600);

        // Its commented lines work where it says to put them.
        let path = home.join("agentd/agentd.toml");
        let text = fs::read_to_string(&path).unwrap();
        let (example, tail) = text.split_once("# To let it work").unwrap();
        let lines: String = tail
            .lines()
            .filter_map(|line| line.strip_prefix("# "))
            .filter(|line| !line.starts_with("To "))
            .map(|line| format!("{line}\n"))
            .collect();
        let (keys, notify) = lines.split_at(lines.find("[[notify]]").unwrap());
        let edited = example.replace("\nbase_image", &format!("\n{keys}base_image")) + notify;
        fs::write(&path, &edited).unwrap();
        cli(&["check"]).exits(0);

        cli(&["init", agent]).exits(2).says("is left as it is");
        assert_eq!(fs::read_to_string(&path).unwrap(), edited);
    }

    rig.cli(&["completions", "bash"]).exits(0).says("--work-unit");
}

//! What a session finds in its container, and how it ends.

use std::fs;
use std::time::Instant;

use agentd_testkit::{Image, Process, Rig, Session, Signal, podman, until};
use serde_json::json;

#[test]
fn every_kind_of_image_runs_as_the_profiles_user() {
    let mut rig = Rig::default();

    for (name, image, command) in [
        ("busybox", Image::Busybox, "id"),
        ("glibc", Image::Glibc, "id"),
        ("bare", Image::Bare, "/id"),
    ] {
        rig.profile(name, image, &format!("command = [\"{command}\"]"));
    }

    rig.start();
    for name in ["busybox", "glibc", "bare"] {
        let identity = rig.cli(&["run", name]).text();
        assert!(identity.starts_with(&format!("uid=1000({name}) gid=1000({name})")), "{identity}");
    }

    assert_eq!(rig.containers(), [""; 0]);
}

#[test]
fn neither_the_session_nor_init_has_any_privilege() {
    let rig = Rig::with(Image::Busybox, "");

    let show_status = "
        grep -hE '^(Cap|NoNewPrivs|SigBlk)' /proc/self/status
        grep -E '^Cap' /proc/1/status";
    let status = rig.run(show_status).output();
    assert_eq!(status.matches("\t0000000000000000").count(), 11, "{status}");
    assert!(status.contains("NoNewPrivs:\t1"));

    let try_to_write = "
        for path in /etc/passwd /agentd/guest/x /agentd/input/x; do
            if touch $path; then exit 1; fi
        done";
    rig.run(try_to_write);
}

#[test]
fn podmans_filter_of_system_calls_applies_as_it_is_at_each_run() {
    let mut rig = Rig::default();
    let usual = podman(&["info", "--format", "{{.Host.Security.SECCOMPProfilePath}}"]).text();
    let own_filter = format!(
        r#"cp {usual} filter.json
        cat ~/.config/containers/containers.conf > own.conf || true
        printf '[containers]\nseccomp_profile = "%s"\n' $PWD/filter.json >> own.conf"#
    );
    rig.sh(&own_filter).exits(0);
    rig.env.insert("CONTAINERS_CONF", rig.dir.join("own.conf").display().to_string());
    rig.profile("dev", Image::Busybox, "").start();

    let links = || rig.run("ln -s a /tmp/b 2>/dev/null && echo yes || echo no").output();
    assert_eq!(links(), "yes\n");

    rig.sh("sed -i '/\"symlink/d' filter.json").exits(0);
    assert_eq!(links(), "no\n");

    let session = rig.paused("dev", "pause");

    let name = format!("agentd-{}", session.id);
    let applied = podman(&["inspect", "--format", "{{.OCIConfigPath}}", &name]).text();
    let applied = podman(&["unshare", "cat", &applied]).json();
    let abis = applied["linux"]["seccomp"]["architectures"].as_array().unwrap();
    assert!(!abis.contains(&json!("SCMP_ARCH_X32")), "{abis:?}");
    assert_eq!(abis.contains(&json!("SCMP_ARCH_X86")), cfg!(target_arch = "x86_64"));
    rig.release(&session);
}

#[test]
fn the_session_cannot_reach_init() {
    let rig = Rig::with(Image::Busybox, "");

    let script = "
        test -z \"$(ls /agentd/link)\"
        for path in mem environ fd/3; do
            if (: < /proc/1/$path) 2>/dev/null; then exit 1; fi
        done
        for signal in TERM INT KILL STOP; do kill -$signal 1; done
        sleep 0.1
        echo alive";
    assert_eq!(rig.run(script).output(), "alive\n");
}

#[test]
fn the_home_keeps_the_images_files_and_git_commits_there() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Glibc, "").profile("other", Image::Glibc, "").start();

    let script = "
        echo $(id -u) $HOME $PWD
        cat ~/.profile
        echo more >> ~/.profile
        mkdir -p ~/.config/x /tmp/x
        mkdir old
        echo a > old/a
        echo note > .runa/note
        git add -A
        git commit -qm one
        git mv old new
        git commit -qm two
        git ls-files
        git remote get-url origin
        git rev-parse --abbrev-ref @{upstream}
        readlink .runa";
    for (name, uid) in [("dev", 1234), ("other", 1000)] {
        let session = rig.session(&["run", name, "--request", script]).ended("success");

        let origin = rig.dir.join("origin");
        let expected = [
            format!("{uid} /home/{name} /home/{name}/repo\n"),
            "from the image\n".into(),
            "README\nnew/a\n".into(),
            format!("{}\n", origin.display()),
            "origin/main\n".into(),
            format!("/home/{name}/.agentd/audit/runa\n"),
        ];
        assert_eq!(session.output(), expected.concat());
        assert_eq!(session.read("runa/note"), "note\n");
    }
}

#[test]
fn the_environment_is_exactly_the_documented_one() {
    let mut rig = Rig::default();
    rig.env.extend([("PRIVATE", "x".into()), ("https_proxy", "http://127.0.0.1:1".into())]);
    let more = r#"
        command = ["env"]
        network = { mode = "none" }
        env = { CI = "1" }
        request = "usual""#;
    rig.profile("dev", Image::Glibc, more).start();

    let session = rig.session(&["run", "dev", "--work-unit", "a b"]).ended("success");
    let output = session.output();
    let mut lines: Vec<&str> = output.lines().filter(|line| !line.starts_with("PATH=")).collect();
    lines.sort_unstable();

    let id = format!("AGENTD_SESSION_ID={}", session.id);
    assert_eq!(
        lines,
        [
            "AGENTD_REQUEST=usual",
            &id,
            "AGENTD_WORK_UNIT=a b",
            "CI=1",
            "FROM_IMAGE=yes",
            "HOME=/home/dev",
            "LOGNAME=dev",
            "PROFILE_NAME=dev",
            "USER=dev"
        ]
    );
    assert!(!rig.cli(&["run", "dev"]).text().contains("AGENTD_WORK_UNIT"));
}

#[test]
fn mounts_inputs_and_the_methodology_are_where_they_belong() {
    let mut rig = Rig::default();
    let setup = "
        mkdir method a a:b a,ro=false out
        echo m > method/m
        for d in a a:b a,ro=false; do echo $d > $d/name; done
        echo i > 'my task'";
    rig.sh(setup).exits(0);
    let more = r#"
        methodology_dir = "method"
        mounts = [
            { source = "a:b", target = "/one" },
            { source = "a,ro=false", target = "/home/dev/.config/two" },
            { source = "out", target = "/out", read_only = false },
        ]"#;
    rig.profile("dev", Image::Busybox, more).start();

    let script = "
        cat - /agentd/methodology/m /one/name ~/.config/two/name '/agentd/input/my task'
        touch /out/made ~/.config/beside
        for path in /one ~/.config/two /agentd/methodology; do
            if touch $path/x 2>/dev/null; then exit 1; fi
        done";
    let first =
        rig.session(&["run", "dev", "--request", script, "--input", "my task"]).ended("success");

    assert_eq!(first.output(), "m\na:b\na,ro=false\ni\n");
    assert_eq!(first.read("agentd/input/my task"), "i\n");
    assert!(rig.dir.join("out/made").exists());

    let expected = rig.sh("cd method; sha256sum m | sha256sum").text();
    assert_eq!(first.json["methodology_digest"], format!("sha256:{}", &expected[..64]));
    rig.sh("rm -r out; ln -s state out").exits(0);
    rig.session(&["run", "dev"])
        .ended("infrastructure_failure")
        .because("would expose agentd's state folder");
}

#[test]
fn exit_codes_become_outcomes_and_the_clients_exit() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "");
    rig.profile("missing", Image::Busybox, "command = [\"no-such-agent\"]");
    rig.profile("text", Image::Busybox, "command = [\"./README\"]").start();

    for (profile, script, outcome, code, client) in [
        ("dev", "exit 3", "blocked", 3, 0),
        ("dev", "exit 5", "work_failed", 5, 5),
        ("dev", "exit 42", "generic_failure", 42, 42),
        ("dev", "kill -KILL $$", "terminated_by_signal", 137, 137),
        ("dev", "kill -40 $$", "terminated_by_signal", 168, 168),
        ("missing", "", "command_not_found", 127, 127),
        ("text", "", "command_not_executable", 126, 126),
    ] {
        let session =
            rig.cli(&["run", profile, "--json", "--request", script]).exits(client).json();

        assert_eq!(session["outcome"], outcome);
        assert_eq!(session["exit_code"], code);
        assert!(session["reason"].is_string());
    }
}

#[test]
fn streams_stay_apart_and_the_last_burst_is_kept() {
    let rig = Rig::with(Image::Busybox, "");
    let script = "
        echo warned >&2
        sleep 60 &
        yes burst-line | head -c 500000 > /dev/stdout";
    let ran = rig.cli(&["run", "dev", "--request", script]).exits(0);

    assert_eq!(ran.stdout.len(), 500_000);
    assert!(ran.stderr.contains("warned\n"));
    assert!(!ran.stdout.contains("warned"));
    assert_eq!(rig.session(&["show", "last"]).output().len(), 500_007);

    let running = rig.paused("dev", "echo only-in-the-record; pause");
    let podmans_log = podman(&["logs", &format!("agentd-{}", running.id)]).stdout;
    assert!(!podmans_log.contains("only-in-the-record"));
    until("live output", || rig.cli(&["logs", &running.id]).text() == "only-in-the-record");
    rig.release(&running);
}

#[test]
fn the_timeout_asks_every_process_and_then_kills() {
    let rig = Rig::with(Image::Busybox, "timeout = \"1s\"");

    let polite = "(trap 'sleep 0.3; echo tidied; exit' TERM; sleep 60 & wait) & wait";
    assert_eq!(rig.cli(&["run", "dev", "--request", polite]).exits(124).stdout, "tidied\n");

    let start = Instant::now();
    let deaf =
        rig.session(&["run", "dev", "--request", "trap '' TERM; sleep 60"]).ended("timed_out");
    assert_eq!(deaf.json["exit_code"], 137);
    assert!(start.elapsed().as_secs() >= 11);
}

#[test]
fn ctrl_c_stops_a_session_but_a_vanished_client_does_not() {
    let rig = Rig::with(Image::Busybox, "");
    for (signal, code, outcome) in
        [(Signal::SIGINT, 130, "cancelled"), (Signal::SIGKILL, -1, "success")]
    {
        let seen = rig.dir.join("seen");
        let script = "echo ready; until [ -e .runa/go ]; do sleep 0.02; done";
        let mut client = Process::spawn(
            rig.command(&["run", "dev", "--request", script])
                .stdout(fs::File::create(&seen).unwrap())
                .stderr(std::process::Stdio::null()),
        );
        until("output at the client", || fs::read(&seen).unwrap() == b"ready\n");
        client.signal(signal);

        assert_eq!(client.exit_code(), code);

        if outcome == "success" {
            rig.release(&rig.session(&["show", "last"]));
        }
        rig.wait("last").ended(outcome);
    }
}

#[test]
fn precheck_and_verify_decide_the_outcome() {
    let mut rig = Rig::default();
    rig.profile("idle", Image::Busybox, "precheck = [\"sh\", \"-c\", \"exit 4\"]");
    rig.profile(
        "dev",
        Image::Busybox,
        "precheck = [\"true\"]\nverify = [\"test\", \"-e\", \"done\"]",
    )
    .start();

    let idle = rig.session(&["run", "idle", "--request", "echo ran"]).ended("nothing_ready");
    assert_eq!(idle.output(), "");

    rig.run("touch done");
    rig.cli(&["run", "dev", "--request", "true"]).exits(5).says("verify exited with code 1");
    rig.session(&["run", "dev", "--request", "exit 3"]).ended("blocked");
}

#[test]
fn a_limit_is_enforced_or_refused_but_never_dropped() {
    let rig = Rig::with(Image::Busybox, "limits = { pids = 64 }");

    let session = rig.session(&["run", "dev", "--request", "cat /sys/fs/cgroup/pids.max"]);
    let findings = rig.cli(&["doctor", "--json"]).json();

    let cgroups = findings
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["check"] == "cgroup controllers")
        .unwrap();
    if cgroups["status"] == "failed" {
        session
            .ended("infrastructure_failure")
            .because("limits.pids cannot be enforced")
            .because("Delegate=");
    } else {
        assert_eq!(session.ended("success").output(), "64\n");
    }
}

#[test]
fn many_sessions_start_at_once() {
    let rig = Rig::with(Image::Busybox, "");

    std::thread::scope(|scope| {
        for number in 0..16 {
            let rig = &rig;
            scope.spawn(move || {
                assert_eq!(rig.run(&format!("echo {number}")).output(), format!("{number}\n"))
            });
        }
    });

    assert_eq!(rig.containers(), [""; 0]);
}

#[test]
fn init_changes_nothing_in_a_writable_mount() {
    let mut rig = Rig::default();
    rig.sh("mkdir tools; echo mine > tools/agentd").exits(0);

    let mount = r#"mounts = [{ source = "tools", target = "/usr/local/bin", read_only = false }]"#;
    rig.profile("dev", Image::Busybox, mount).start().run("true");
    assert_eq!(rig.sh("cat tools/agentd").text(), "mine");
}

/// Starts a daemon, and after its first run makes the profile's image name stand for another image.
fn move_image_after_a_run(rig: &mut Rig, tag: &str, more: &str) -> (String, Session) {
    let name = format!("localhost/agentd-test-{tag}:{}", std::process::id());
    let point_at = |image: Image| podman(&["tag", &image.name(), &name]).exits(0);
    point_at(Image::Busybox);
    rig.profile("dev", Image::Busybox, more);
    rig.profiles = rig.profiles.replace(&Image::Busybox.name(), &name);
    let first = rig.start().run("id -u");
    point_at(Image::Glibc);
    (name, first)
}

#[test]
fn a_rebuilt_image_is_used_by_the_very_next_run() {
    let mut rig = Rig::default();

    let (name, before) = move_image_after_a_run(&mut rig, "rebuilt", "");
    let after = rig.run("id -u");
    podman(&["untag", &name, &name]).exits(0);

    assert_eq!(before.output(), "1000\n");
    assert_eq!(after.output(), "1234\n");
    assert_ne!(before.json["image_digest"], after.json["image_digest"]);
}

/// Such a socket holds a keyring. With all of those taken, the set-up would wait for its own.
#[test]
fn a_repeated_set_up_keeps_no_socket_of_its_first_container() {
    let mut rig = Rig::default();

    // The third reading is that of the second run's second set-up.
    let script = "
        echo >> readings
        while [ $(wc -l < readings) = 3 ]; do sleep 0.02; done
        echo the-value";
    let more = format!(r#"credentials = [{{ name = "KEY", command = ["sh", "-c", {script:?}] }}]"#);
    let (name, _) = move_image_after_a_run(&mut rig, "repeated", &more);
    let sockets = || rig.sh(&format!("find /proc/{}/fd -lname 'socket:*'", rig.pid())).stdout;
    let at_rest = sockets().lines().count();
    let id = rig.detach("dev", "true");
    until("the second set-up", || rig.sh("cat readings").stdout.len() == 3);
    until("the sockets to be closed", || sockets().lines().count() <= at_rest);
    rig.sh("echo >> readings").exits(0);
    rig.wait(&id).ended("success");
    podman(&["untag", &name, &name]).exits(0);
}

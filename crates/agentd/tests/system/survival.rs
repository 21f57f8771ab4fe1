//! Sessions outlive the daemon.

use std::fs;
use std::time::Duration;

use agentd_testkit::{Image, Output, Process, Rig, Signal, podman, until};
use serde_json::json;

const FROM_FILE: &str = "credentials = [{ name = \"KEY\", file = \"key\" }]";

fn rig_with_key(value: &str) -> Rig {
    let rig = Rig::with(Image::Busybox, FROM_FILE);
    fs::write(rig.dir.join("key"), value).unwrap();
    rig
}

#[test]
fn kills_at_random_moments_lose_and_repeat_nothing() {
    let mut rig = rig_with_key("the-secret-value");
    rig.sh("mkdir starts").exits(0);
    rig.profiles += "mounts = [{ source = \"starts\", target = \"/starts\", read_only = false }]";

    let mut random = fastrand::Rng::with_seed(3);
    let mut runs = Vec::new();
    for round in 0..30 {
        rig.end(Signal::SIGKILL);
        std::thread::sleep(Duration::from_millis(random.u64(0..60)));
        rig.start();

        for _ in 0..random.usize(0..3) {
            let lines = random.usize(0..40);
            let code = [0, 5, 9][round % 3];
            let script = format!(
                "echo >> /starts/$AGENTD_SESSION_ID
                for n in $(seq {lines}); do
                    echo $n $KEY
                    sleep 0.01
                done
                echo $KEY > .runa/key
                echo {lines} > work
                exit {code}"
            );
            runs.push((rig.detach("dev", &script), lines, code));
        }

        std::thread::sleep(Duration::from_millis(random.u64(0..900)));
    }

    for (id, lines, code) in &runs {
        let session = rig.wait(id);

        assert_eq!(session.json["exit_code"], *code, "{:#}", session.json);
        let printed: String = (1..=*lines).map(|n| format!("{n} [masked:KEY]\n")).collect();
        assert_eq!(session.output(), printed);
        assert!(session.read("agentd/changes.patch").ends_with(&format!("+{lines}\n")));
        assert_eq!(fs::read(rig.dir.join("starts").join(id)).unwrap(), b"\n", "{id} ran twice");
    }

    assert_eq!(rig.sessions().len(), runs.len());
    assert_eq!(rig.files_with("the-secret-value"), "./key\n");
    rig.cli(&["audit", "verify"]).exits(0).says(&format!("Checked {} records", runs.len()));
    until("no container to be left", || rig.containers().is_empty());
}

#[test]
fn a_session_that_ends_meanwhile_keeps_its_output_and_its_old_keys_mask() {
    let mut rig = rig_with_key("the-old-secret");

    let script = "
        pause
        seq 500000
        echo $KEY | tee .runa/key
        touch .runa/done
        exit 5";
    let session = rig.paused("dev", script);

    assert_eq!(rig.end(Signal::SIGQUIT), 0);

    fs::write(rig.dir.join("key"), "the-new-secret").unwrap();
    rig.release(&session);
    until("the session to end", || session.record.join("runa/done").exists());
    let session = rig.start().wait(&session.id).ended("work_failed");

    assert!(session.output() == rig.sh("seq 500000; echo '[masked:KEY]'").stdout);
    assert_eq!(rig.files_with("the-old-secret"), "");
    assert_eq!(session.json["masking"], "complete");
}

#[test]
fn the_deadline_holds_without_a_daemon() {
    let mut rig = Rig::with(Image::Busybox, "timeout = \"5s\"");

    let session = rig.paused("dev", "trap 'touch .runa/signalled' TERM; echo work > file; pause");
    rig.end(Signal::SIGKILL);
    until("the deadline", || session.record.join("runa/signalled").exists());
    rig.release(&session);
    assert_eq!(rig.start().wait(&session.id).ended("timed_out").json["changes"]["files"], 1);
}

#[test]
fn a_waiting_run_reconnects_and_prints_each_line_once() {
    let mut rig = Rig::with(Image::Busybox, "");

    let [out, err] = ["out", "err"].map(|name| rig.dir.join(name));
    let script = "
        echo one
        until [ -e .runa/go ]; do sleep 0.02; done
        echo two >&2
        echo three
        exit 9";
    let create = |path| fs::File::create(path).unwrap();
    let mut client = Process::spawn(
        rig.command(&["run", "dev", "--request", script]).stdout(create(&out)).stderr(create(&err)),
    );
    until("the first line", || fs::read(&out).unwrap() == b"one\n");
    let session = rig.session(&["show", "last"]);
    rig.end(Signal::SIGKILL);
    rig.release(&session);
    rig.start();

    assert_eq!(client.exit_code(), 9);
    assert_eq!(fs::read_to_string(out).unwrap(), "one\nthree\n");
    assert!(fs::read_to_string(err).unwrap().contains("\ntwo\n"));
}

#[test]
fn a_vanished_container_is_sealed_as_interrupted_with_its_work() {
    let mut rig = rig_with_key("the-secret-value");
    for (daemon_is_away, masking) in [(false, "complete"), (true, "incomplete")] {
        let session = rig.paused("dev", "echo unsaved > work; echo $KEY > .runa/key; pause");
        if daemon_is_away {
            rig.end(Signal::SIGKILL);
        }
        podman(&["rm", "-f", "-t", "0", &format!("agentd-{}", session.id)]).exits(0);
        if daemon_is_away {
            rig.start();
        }
        rig.cli(&["wait", &session.id]).exits(6);
        let session = rig.wait(&session.id).ended("interrupted");

        assert_eq!(session.json["masking"], json!(masking));
        assert_eq!(session.read("runa/key"), "[masked:KEY]\n");
        rig.cli(&["diff", &session.id]).says("+unsaved");
    }
}

#[test]
fn a_corrupt_ledger_is_rebuilt_from_the_records() {
    let mut rig = Rig::with(Image::Busybox, "");
    for _ in 0..3 {
        rig.run("true");
    }

    let before = rig.sessions();
    for skipped_pages in [0, 1] {
        rig.end(Signal::SIGKILL);
        Output::of(&mut rig.command(&["audit", "verify"])).exits(0);
        let corrupt = format!(
            "rm -f state/ledger.sqlite-*
            yes | dd of=state/ledger.sqlite bs=4096 seek={skipped_pages} count=4 conv=notrunc"
        );
        rig.sh(&corrupt).exits(0);

        assert_eq!(rig.start().sessions(), before);
    }

    assert_eq!(rig.run("true").json["sequence"], 4);
}

/// A rig whose daemon runs `script` in the rig's folder before each git command.
fn with_git_after(script: &str) -> Rig {
    let mut rig = Rig::default();
    let dir = rig.dir.display();
    let git = rig.sh("command -v git").text();
    let wrapper = format!("#!/bin/sh\n(cd {dir}; {script}) || exit\nexec {git} \"$@\"");
    rig.sh(&format!("mkdir bin; cat > bin/git <<'END'\n{wrapper}\nEND\nchmod +x bin/git")).exits(0);
    rig.env.insert("PATH", rig.sh("echo $PWD/bin:$PATH").text());
    rig
}

#[test]
fn a_disk_that_was_full_for_a_moment_fails_neither_the_checkout_nor_the_save() {
    let fail_once = "
        if rm full-for-$1 2>/dev/null; then
            echo 'fatal: No space left on device' >&2
            exit 128
        fi";
    let mut rig = with_git_after(fail_once);
    rig.sh("touch full-for-clone full-for-pack-objects").exits(0);

    let session = rig.profile("dev", Image::Busybox, "").start().run("echo work > file");

    assert!(session.read("agentd/changes.patch").ends_with("+work\n"));
    assert!(session.json["changes"]["kept_checkout"].is_null());
    assert_eq!(rig.sh("find . -name 'full-for-*'").stdout, "");
}

#[test]
fn a_rotated_key_is_masked_after_a_kill_between_the_removal_and_the_save() {
    let mut rig = with_git_after("while [ $1 = diff-tree -a -e hold ]; do sleep 0.02; done");
    rig.sh("touch hold; echo the-old-secret > key").exits(0);
    rig.profile("dev", Image::Busybox, FROM_FILE).start();

    let session = rig.paused("dev", "pause; echo $KEY > work");
    rig.release(&session);
    until("the removal", || rig.containers().is_empty());
    rig.end(Signal::SIGKILL);

    let key = u32::from_str_radix(&session.id[..8], 16).unwrap() | 1;
    let is_deposited =
        || fs::read_to_string("/proc/sysvipc/shm").unwrap().contains(&(key as i32).to_string());
    assert!(is_deposited());

    rig.sh("rm hold; echo the-new-secret > key").exits(0);
    let session = rig.start().wait(&session.id).ended("success");
    assert!(session.read("agentd/changes.patch").ends_with("+[masked:KEY]\n"));
    assert_eq!(session.json["masking"], "complete");
    assert!(!is_deposited());
}

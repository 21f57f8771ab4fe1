//! What a session gets of the machine's memory and files, and `doctor`'s own session.

use std::fs;

use agentd_testkit::{Image, Rig};

#[test]
fn a_sessions_processes_are_the_first_to_be_killed_for_memory_and_init_is_not() {
    let rig = Rig::with(Image::Busybox, "verify = [\"cat\", \"/proc/self/oom_score_adj\"]");
    let of_daemon = fs::read_to_string(format!("/proc/{}/oom_score_adj", rig.pid())).unwrap();

    let session = rig.paused("dev", "cat /proc/1/oom_score_adj /proc/self/oom_score_adj; pause");
    let of_shell = rig.cli(&["shell", &session.id, "--", "cat", "/proc/self/oom_score_adj"]);
    rig.release(&session);
    let output = rig.wait(&session.id).ended("success").output();

    let scores: Vec<i32> = output.lines().map(|line| line.parse().unwrap()).collect();
    let [of_init, of_command, of_verify] = scores[..] else { panic!("{output}") };
    assert_eq!(of_command, 1000);
    assert_eq!(of_verify, 1000);
    of_shell.says("1000");
    assert!(of_init <= of_daemon.trim().parse::<i32>().unwrap().max(0), "init has {of_init}");
}

#[test]
fn shared_memory_takes_200_mib() {
    let rig = Rig::with(Image::Busybox, "");
    let script = "
        dd if=/dev/zero of=/dev/shm/file bs=1M count=200 2>/dev/null
        wc -c </dev/shm/file";
    assert_eq!(rig.run(script).output(), format!("{}\n", 200 << 20));
}

#[test]
fn a_session_cannot_write_to_the_objects_of_a_submodules_local_source() {
    let rig = Rig::with(Image::Busybox, "");
    rig.sh("git clone -q --no-hardlinks origin library
            git -C origin -c protocol.file.allow=always submodule -q add \"$PWD/library\"
            git -C origin commit -qm 'Add the library'")
        .exits(0);

    let script = "
        for file in $(find .git/modules/library/objects -type f); do
            chmod u+w $file
            echo spoilt > $file
            echo wrote
        done";
    let session = rig.run(script);

    assert!(session.output().contains("wrote"));
    assert_eq!(rig.sh("grep -rl spoilt library/.git || true").text(), "");
}

#[test]
fn doctor_runs_one_session_for_each_kind_of_container_and_leaves_nothing() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "");
    rig.profile("same", Image::Busybox, "");
    rig.profile("bare", Image::Bare, "").write_config();
    let before = rig.sh("ls -A").text();

    let findings = rig.cli(&["doctor", "--json"]).exits(0).json();

    let sessions = findings.as_array().unwrap().iter().filter(|it| it["check"] == "session");
    assert_eq!(
        sessions.map(|it| it["detail"].as_str().unwrap()).collect::<Vec<_>>(),
        ["one ran, with the image and limits of dev", "one ran, with the image and limits of bare"]
    );
    assert_eq!(rig.sh("ls -A").text(), before);
}

//! What only root can set up: a daemon run by root, a full disk, and other users.

mod disks;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use agentd_testkit::{Image, Output, Process, Rig, podman, until};

const NOBODY: u32 = 65_534;

fn rig(image: Image, more: &str) -> Rig {
    assert!(agentd_host::is_root(), "scripts/test runs these tests as root");
    Rig::with(image, more)
}

#[test]
fn a_root_daemons_sessions_are_unprivileged_and_their_work_is_saved() {
    let rig = rig(Image::Glibc, "");

    let script = "
        id -u
        grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status
        echo a > a
        git add a
        git commit -qm a
        echo b > b
        echo n >> .runa/n";
    let session = rig.run(script);

    assert_eq!(
        session.output(),
        "1234\nCapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n"
    );
    assert_eq!(session.record.join("runa/n").metadata().unwrap().uid(), 0);
    assert_eq!(session.json["changes"]["files"], 2);

    let resumed = rig
        .session(&["resume", "last", "--request", "git add b; git commit -qm b; echo n >> .runa/n"])
        .ended("success");
    assert_eq!(resumed.read("runa/n"), "n\nn\n");
    rig.cli(&["audit", "verify"]).exits(0);
}

#[test]
fn limits_are_enforced() {
    let rig = rig(Image::Busybox, "limits = { memory = \"64MiB\", cpus = 0.5, pids = 32 }");

    let show_quota = "cd /sys/fs/cgroup; cat cpu.max cpu*/cpu.cfs_quota_us 2>/dev/null || true";
    let quota = rig.run(show_quota).output();
    assert!(quota.starts_with("50000"), "{quota}");

    rig.cli(&["run", "dev", "--request", "for n in $(seq 40); do sleep 9 & done"])
        .says("can't fork")
        .says("limit of 32 processes and threads, so raise limits.pids");

    rig.session(&["run", "dev", "--request", "exec dd if=/dev/zero of=/dev/null bs=200M count=1"])
        .ended("terminated_by_signal")
        .because("memory limit of 64.0 MiB");
}

#[test]
fn the_memory_limit_is_named_only_if_it_ended_the_step_that_failed() {
    let hog = "dd if=/dev/zero of=/dev/null bs=200M count=1";
    let more = "limits = { memory = \"64MiB\" }\nverify = [\"false\"]";
    let rig = rig(Image::Busybox, more);
    let reason =
        |script: &str| rig.session(&["run", "dev", "--request", script]).json["reason"].take();

    assert_eq!(
        reason(&format!("{hog}; true")),
        "the command exited with code 137; a process was killed at the memory limit of 64.0 MiB, \
         so raise limits.memory"
    );
    assert_eq!(reason("kill -9 $$"), "the command was killed by signal 9");
    assert_eq!(reason(&format!("{hog} || true")), "verify exited with code 1");
}

#[test]
fn a_root_daemons_session_hides_its_credentials_from_the_hosts_user_with_its_uid() {
    let mut rig = Rig::default();
    rig.env.insert("TOKEN", "a-value-for-the-session".into());
    rig.profile("dev", Image::Busybox, "credentials = [{ name = \"TOKEN\", source = \"TOKEN\" }]");

    let session = rig.start().paused("dev", "id -u; pause");
    let name = format!("agentd-{}", session.id);
    let init = podman(&["inspect", "--format", "{{.State.Pid}}", &name]).text();
    let command = rig.sh(&format!("grep -ls '^PPid:.{init}$' /proc/*/status || true")).text();
    let environ = command.replace("status", "environ");
    let read_as = |id| Output::of(Command::new("cat").arg(&environ).uid(id).gid(id));

    read_as(0).says("TOKEN=a-value-for-the-session");
    read_as(1000).exits(1).says("Permission denied");

    let owner = fs::metadata(&environ).unwrap();
    rig.sh(&format!("getent passwd {}", owner.uid())).exits(2);
    rig.sh(&format!("getent group {}", owner.gid())).exits(2);
    rig.release(&session);
    assert_eq!(rig.wait(&session.id).ended("success").output(), "1000\n");
}

#[test]
fn a_root_daemons_session_owns_what_its_uid_owns_in_mounts() {
    let mut rig = Rig::default();
    let setup = "
        mkdir -m 700 cache private
        echo mine > private/file
        chown -R 1000:1000 cache private";
    rig.sh(setup).exits(0);
    rig.sh("mkdir -m 700 roots; echo theirs > roots/file").exits(0);
    let mounts = r#"mounts = [
        { source = "cache", target = "/cache", read_only = false },
        { source = "private", target = "/private" },
        { source = "roots", target = "/roots" },
    ]"#;
    rig.profile("dev", Image::Busybox, mounts).start();

    let script = "
        exec 2>&1
        touch /cache/new
        cat /private/file /roots/file || touch /private/new || true";
    let session = rig.run(script);

    assert_eq!(
        session.output(),
        "mine\ncat: can't open '/roots/file': Permission denied\ntouch: /private/new: Read-only \
         file system\n"
    );
    assert_eq!(rig.sh("stat -c %u:%g cache/new").text(), "1000:1000");
}

#[test]
fn doctor_fails_where_no_session_can_start() {
    let mut rig = Rig::default();
    rig.sh("mkdir state; mount -t tmpfs -o noexec tmpfs state").exits(0);

    rig.write_config();
    rig.cli(&["doctor"]).exits(1).says("none can run with an empty image");
    rig.profile("dev", Image::Busybox, "").write_config();
    rig.cli(&["doctor"])
        .exits(1)
        .says("none can run with the image and limits of dev")
        .says("noexec");

    rig.sh("mount -o remount,exec state").exits(0);
    rig.cli(&["doctor"]).exits(0).says("one ran");
    rig.sh("umount -l state").exits(0);
}

#[test]
fn another_user_is_refused_even_by_an_open_socket() {
    let rig = rig(Image::Busybox, "");
    rig.sh("chmod 755 .; chmod 666 agentd.sock").exits(0);

    Output::of(rig.command(&["ps"]).uid(NOBODY).gid(NOBODY)).exits(6);
    assert!(rig.log().contains("api.stranger_refused"));
}

/// A command of a user who has never used Podman, and whose home is the rig's folder.
fn as_newcomer(rig: &Rig, words: &[&str]) -> Command {
    // Only once, because a daemon may be reading the config just now.
    if !rig.dir.join("run").exists() {
        rig.write_config();
        rig.sh("mkdir -m 700 run; chown -R 65534:65534 .").exits(0);
    }
    let mut command = rig.command(words);
    command.env_remove("CONTAINERS_STORAGE_CONF").env("HOME", &rig.dir);
    command.env("XDG_RUNTIME_DIR", rig.dir.join("run")).uid(NOBODY).gid(NOBODY);
    command
}

/// Podman leaves a process that holds the user's namespace.
const END_PAUSE: &str = "kill -9 $(cat run/libpod/tmp/pause.pid)";

#[test]
fn doctor_names_the_remedies_for_a_user_without_subuids_or_lingering() {
    let rig = Rig::default();
    let doctor = Output::of(&mut as_newcomer(&rig, &["doctor"]));
    rig.sh(END_PAUSE).exits(0);

    doctor.exits(1).says("--add-subuids").says("enable-linger");
}

#[test]
fn doctor_and_a_run_name_the_remedy_for_a_stale_pause_pid() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "");

    let cli = |words: &[&str]| Output::of(&mut as_newcomer(&rig, words));
    cli(&["doctor"]).says("subordinate ids");

    // As after a reboot that kept the runtime folder: the id is now another process's.
    let other = Process::spawn(Command::new("sleep").arg("600").uid(NOBODY).gid(NOBODY));
    rig.sh(&format!("{END_PAUSE}; printf {} > run/libpod/tmp/pause.pid", other.0.id())).exits(0);
    let remedy = "delete $XDG_RUNTIME_DIR/libpod/tmp/pause.pid";
    cli(&["doctor"]).exits(1).says(remedy);

    let log = fs::File::create(rig.dir.join("daemon.log")).unwrap();
    let daemon = Process::spawn(as_newcomer(&rig, &["daemon"]).stderr(log));
    until("the daemon", || cli(&["ps"]).code == 0);
    cli(&["run", "dev"]).exits(6).says(remedy);
    drop(daemon);

    rig.sh("rm run/libpod/tmp/pause.pid").exits(0);
    let mended = cli(&["doctor"]);
    rig.sh(END_PAUSE).exits(0);
    assert!(!mended.says("subordinate ids").stdout.contains("pause.pid"));
}

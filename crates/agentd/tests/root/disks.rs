//! Disks that fill up, by a session's doing or by another program's.

use std::fs;
use std::path::PathBuf;

use agentd_testkit::{Image, Process, Rig, Signal, until};

/// `agentd wait`, in the background.
struct Waiting {
    process: Process,
    news: PathBuf,
}

impl Waiting {
    fn for_session(rig: &Rig, id: &str) -> Self {
        let news = rig.dir.join("news");
        let stderr = fs::File::create(&news).unwrap();
        Self { process: Process::spawn(rig.command(&["wait", id]).stderr(stderr)), news }
    }

    fn hears(&mut self, text: &str) {
        until(text, || {
            let has_exited = self.process.0.try_wait().unwrap().is_some();
            let news = fs::read_to_string(&self.news).unwrap();
            assert!(!has_exited, "{news}");
            news.contains(text)
        });
    }
}

/// A daemon whose records, state and container store share one small disk, as they do by default.
struct OneDisk(Rig);

impl OneDisk {
    fn start(mount_options: &str) -> Self {
        let mut rig = Rig::default();
        let dir = rig.dir.display().to_string();
        let image = Image::Busybox.name();
        let storage = format!(
            "[storage]\ndriver = 'overlay'\ngraphroot = '{dir}/disk/store'\nrunroot = '{dir}/run'"
        );
        fs::write(rig.dir.join("storage.conf"), storage).unwrap();
        let setup = format!(
            "mkdir disk
            mount -t tmpfs -o {mount_options} tmpfs disk
            mkdir disk/state disk/audit
            mkdir -m 777 disk/shared
            ln -s disk/* .
            podman save {image} > image.tar
            CONTAINERS_STORAGE_CONF=$PWD/storage.conf podman load < image.tar
            cd origin
            echo '*.log' > .gitignore
            git add .
            git commit -qm ignore"
        );
        rig.sh(&setup).exits(0);

        rig.env.insert("CONTAINERS_STORAGE_CONF", format!("{dir}/storage.conf"));
        let mount = r#"mounts = [{ source = "shared", target = "/shared", read_only = false }]"#;
        rig.profile("dev", Image::Busybox, "").profile("sharing", Image::Busybox, mount).start();
        Self(rig)
    }
}

impl Drop for OneDisk {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The rig would look for its containers in the usual store.
            self.0.sh(
                "rm -f disk/filler; CONTAINERS_STORAGE_CONF=$PWD/storage.conf podman rm -af -t 0",
            );
        } else {
            self.0.end(Signal::SIGTERM);
        }
        self.0.sh("umount -l disk");
    }
}

fn free_megabytes(rig: &Rig) -> u32 {
    rig.sh("df -m --output=avail disk | tail -1").text().trim().parse().unwrap()
}

#[test]
fn a_session_that_fills_the_disk_is_stopped_with_its_work_saved_and_others_go_on() {
    let disk = OneDisk::start("size=900m");
    let rig = &disk.0;
    let builder = rig.paused("dev", "head -c 300000000 /dev/zero > big.log; pause; echo built");
    let is_stopped = |profile: &str, filling: &str| {
        // The kernel frees a killed container's files a moment after its removal.
        until("the last filler's space", || free_megabytes(rig) > 400);
        let filler = rig.wait(&rig.detach(profile, &format!("echo work > file; {filling}")));
        let filler = filler.ended("interrupted").because("it was filling the disk");
        assert!(filler.read("agentd/changes.patch").ends_with("+work\n"), "{filling}");
        filler
    };

    is_stopped("dev", "cat /dev/zero > build.log");
    is_stopped("dev", "trap '' TERM; while :; do cat /dev/zero >> /tmp/scratch || :; done 2>&-");
    for (profile, file) in [("dev", "build.log"), ("dev", "/tmp/a"), ("sharing", "/shared/a")] {
        let steadily = format!(
            "head -c 350000000 /dev/zero > {file}
             while head -c 1000000 /dev/zero >> {file}; do sleep 0.05; done"
        );
        let errors = is_stopped(profile, &steadily).output();
        assert_eq!(errors, "", "the disk was full before the session was stopped");
    }
    rig.sh("rm shared/a").exits(0);

    rig.release(&builder);
    assert_eq!(rig.wait(&builder.id).ended("success").output(), "built\n");
    rig.cli(&["audit", "verify"]).exits(0);
}

#[test]
fn a_session_that_uses_up_the_disks_inodes_is_stopped_too() {
    let disk = OneDisk::start("size=900m,nr_inodes=6000");
    let script = "
        echo work > file
        mkdir many.log
        cd many.log
        for n in $(seq 1000); do
            touch $(seq 20 | sed s/^/$n-/)
            sleep 0.02
        done";
    let filler = disk.0.wait(&disk.0.detach("dev", script));

    let filler = filler.ended("interrupted").because("it was filling the disk");
    assert!(filler.read("agentd/changes.patch").ends_with("+work\n"));
}

#[test]
fn on_a_disk_that_something_else_filled_sessions_seal_and_the_daemon_restarts_and_prunes() {
    let mut disk = OneDisk::start("size=300m");
    let rig = &mut disk.0;
    let fill = |rig: &Rig| {
        rig.sh("cat /dev/zero > disk/filler").exits(1);
    };
    let empty = |rig: &Rig| {
        rig.sh("rm disk/filler").exits(0);
        rig.run("true");
    };

    let ending = rig.paused("dev", "echo work > file; pause; echo last words");
    fill(rig);
    rig.cli(&["run", "dev"]).exits(6).says("is full");
    rig.release(&ending);
    assert_eq!(rig.wait(&ending.id).ended("success").output(), "last words\n");
    rig.cli(&["diff", &ending.id]).says("+work");
    empty(rig);

    let stopped = rig.paused("dev", "echo work > file; pause");
    fill(rig);
    rig.session(&["stop", &stopped.id]).ended("cancelled");
    rig.cli(&["diff", &stopped.id]).says("+work");
    empty(rig);

    rig.end(Signal::SIGTERM);
    fill(rig);
    rig.start();
    empty(rig);

    fill(rig);
    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0).says("Pruned 5 records");
    rig.cli(&["audit", "verify"]).exits(0);
}

#[test]
fn clients_wait_out_a_full_disk_and_exit_as_the_session_does() {
    let mut rig = Rig::default();
    rig.sh("mkdir audit; mount -t tmpfs -o size=2m tmpfs audit").exits(0);
    rig.profile("dev", Image::Busybox, "").start();
    let printing = "
        pause
        seq 5000
        until [ -e .runa/end ]; do sleep 0.02; done
        echo work > file";
    let silent = "pause; echo work > file";

    for (script, output_lines) in [(printing, 5000), (silent, 0)] {
        let session = rig.paused("dev", script);
        rig.sh("cat /dev/zero > audit/filler").exits(1);
        // As if an earlier session had used the reserve up.
        rig.sh("mv audit/.reserve audit/used");
        let mut client = Waiting::for_session(&rig, &session.id);
        rig.release(&session);
        client.hears("waiting to go on");

        assert!(rig.log().contains("runner.lifecycle_failure"));
        assert!(!session.read("agentd/session.json").contains("outcome"));

        fs::write(session.record.join("runa/end"), "").unwrap();
        rig.sh("rm audit/filler audit/used").exits(0);
        assert_eq!(client.process.exit_code(), 0);
        assert_eq!(session.output().lines().count(), output_lines);
        rig.cli(&["diff", &session.id]).says("+work");
    }
    rig.cli(&["audit", "verify"]).exits(0);
    rig.sh("umount -l audit").exits(0);
}

#[test]
fn queued_runs_wait_for_a_full_disk_instead_of_failing() {
    let mut rig = Rig::default();
    rig.sh("mkdir audit; mount -t tmpfs -o size=2m tmpfs audit").exits(0);
    rig.profile("dev", Image::Busybox, "max_sessions = 1").start();

    rig.paused("dev", "pause");
    let queued = rig.detach("dev", "echo ran");
    rig.sh("cat /dev/zero > audit/filler").exits(1);
    rig.profiles = rig.profiles.replace("max_sessions = 1", "");
    rig.write_config();
    rig.cli(&["reload"]).exits(0);
    let mut client = Waiting::for_session(&rig, &queued);
    client.hears("waiting to start");
    client.hears("is full");
    fs::remove_file(rig.dir.join("audit/filler")).unwrap();

    assert_eq!(client.process.exit_code(), 0);
    assert_eq!(rig.wait(&queued).ended("success").output(), "ran\n");
    rig.sh("umount -l audit").exits(0);
}

#[test]
fn a_set_up_that_fills_the_disk_itself_fails_and_gives_the_space_back() {
    let mut rig = Rig::default();
    rig.sh("mkdir audit; mount -t tmpfs -o size=4m tmpfs audit").exits(0);

    rig.profile("dev", Image::Busybox, "").start();
    rig.run("head -c 2500000 /dev/urandom > .runa/notes");

    let id = rig.cli(&["resume", "last", "--detach"]).text();
    until("the seal", || rig.session(&["show", &id]).json["state"] == "sealed");
    rig.wait(&id).ended("infrastructure_failure").because("No space left");

    rig.run("true");
    rig.sh("umount -l audit").exits(0);
}

#[test]
fn a_save_that_fills_the_disk_itself_keeps_the_checkout_and_seals() {
    let mut rig = Rig::default();
    let setup = "
        mkdir disk
        mount -t tmpfs tmpfs disk
        mkdir disk/state disk/audit
        ln -s disk/* .";
    rig.sh(setup).exits(0);
    rig.profile("dev", Image::Busybox, "").start();

    let session =
        rig.paused("dev", "for n in $(seq 100); do head -c 50000 /dev/urandom > $n; done; pause");
    rig.sh("mount -o remount,size=$(($(df --output=used disk | tail -1) + 2000))k disk").exits(0);
    rig.sh("mv state/.reserve state/used").exits(0);
    rig.release(&session);
    until("the seal", || rig.session(&["show", &session.id]).json["state"] == "sealed");
    let sealed = rig.wait(&session.id).ended("success");

    let kept = sealed.json["changes"]["kept_checkout"]["path"].as_str().unwrap();
    assert_eq!(rig.sh(&format!("cat {kept}/[0-9]* | wc -c")).text(), "5000000");
    rig.sh("umount -l disk").exits(0);
}

//! `diff` of a session that still runs.

use agentd_testkit::{Image, Rig};

#[test]
fn a_running_session_shows_what_its_save_will_and_its_clone_is_left_alone() {
    let key = r#"credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#;
    let rig = Rig::with(Image::Glibc, key);
    let setup = "
        git clone -q origin library
        cd origin
        git -c protocol.file.allow=always submodule -q add ../library lib
        printf '*.log\\nbuild/\\n' > .gitignore
        echo '*.txt text' > .gitattributes
        echo old > old
        git add .
        git commit -qm more";
    rig.sh(setup).exits(0);

    let script = "
        echo stashed > README; git stash -q
        echo committed > committed; git add .; git commit -qm committed
        git worktree add -q trees/side; echo aside > trees/side/aside
        mkdir -p build deep/er; touch build/ignored deep/ignored.log lib/README
        printf 'one\\r\\n' > deep/er/lines.txt
        echo $KEY > leak; chmod +x leak; ln -s /etc/passwd link; rm old
        stamps() { find . -printf '%p %C@\\n' | sort; }
        stamps > /tmp/before; pause; stamps | diff /tmp/before -";
    let session = rig.paused("dev", script);

    let diff = || rig.cli(&["diff", &session.id]).text();
    let (one, other) = std::thread::scope(|threads| {
        let other = threads.spawn(diff);
        (diff(), other.join().unwrap())
    });
    rig.release(&session);
    rig.wait(&session.id).ended("success");

    for shown in ["+[masked:KEY]", "+committed", "+stashed", "+aside", "+one\n", "-old"] {
        assert!(one.contains(shown), "no {shown:?} in {one}");
    }
    assert_eq!(one, other);
    assert_eq!(one, diff());
}

#[test]
fn folders_that_turn_into_links_show_nothing_of_the_hosts() {
    let rig = Rig::with(Image::Glibc, "limits = { record = \"1MiB\" }");
    rig.sh("mkdir private; echo host-only > private/file").exits(0);

    let script = format!(
        "mkdir folder; echo inside > folder/file; ln -s {}/private link
        head -c 2000000 /dev/zero > large
        while :; do mv folder swapped; mv swapped folder; mv link swapped; mv -T swapped link; done &
        pause",
        rig.dir.display()
    );
    let session = rig.paused("dev", &script);

    for _ in 0..20 {
        let shown = rig.cli(&["diff", &session.id]).says("not all of the work").says("(large)");
        assert!(!shown.stdout.contains("host-only"));
    }
}

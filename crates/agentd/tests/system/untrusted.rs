//! Whatever a session leaves behind, its record is sealed and the host is untouched.

use agentd_testkit::{Image, Rig, until};

#[test]
fn links_fifos_modes_names_depth_and_size_do_not_stop_the_seal() {
    let mut rig = Rig::default();
    rig.env.insert("SOURCE", "a-secret-value".into());
    rig.profile("dev", Image::Glibc, "credentials = [{ name = \"KEY\", source = \"SOURCE\" }]")
        .start();
    let setup = "
        mkdir outside
        echo host-only-$((6*7)) > outside/file
        chmod 640 outside/file";
    rig.sh(setup).exits(0);

    let outside = rig.dir.join("outside");
    let litter = format!(
        "echo plain > plain
        ln -s {0} folder-link
        ln -s {0}/file file-link
        ln plain hard
        mkfifo fifo
        mkdir closed
        echo shut > closed/file
        mkfifo closed/.gitignore closed/.gitattributes
        chmod 0 closed/file closed
        echo odd > \"$(printf 'a\\377\\n\\\\b')\"
        cp plain setuid
        chmod 6777 setuid
        truncate -s 2048G sparse
        (for _ in $(seq 900); do
            mkdir -p outer a-folder
            mv a-folder outer/
            mv outer a-folder
        done)",
        outside.display()
    );
    let session = rig.run(&format!("{litter}; cd -P .runa; {litter}; chmod 0 . ~/repo"));
    let left_out = session.json["left_out"]["entries"].to_string();
    for path in
        ["runa/fifo", "runa/sparse", "runa/a-folder/", "repo/fifo", "repo/sparse", "repo/a-folder/"]
    {
        assert!(left_out.contains(path), "{path} is not in {left_out}");
    }

    assert_eq!(session.read("runa/closed/file"), "shut\n");
    assert_eq!(session.read("runa/hard"), "plain\n");
    rig.cli(&["diff", "last"]).says("+shut").says("+odd").says("new file mode 120000");

    rig.cli(&["audit", "verify"]).exits(0);
    let check_the_seal = "
        sha256sum --strict -c agentd/SHA256SUMS
        test -z \"$(find . ! -type l -perm /6222)\"";
    agentd_testkit::sh(&session.record, check_the_seal).exits(0);

    assert_eq!(rig.files_with("host-only-42"), "./outside/file\n");
    assert_eq!(rig.sh("stat -c %a outside/file").text(), "640");

    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    until("the kept checkout to go", || {
        rig.sh("find state/kept state/trash -mindepth 1 -maxdepth 1").stdout.is_empty()
    });
    assert!(outside.join("file").exists());
}

#[test]
fn nothing_of_the_sessions_runs_on_the_host() {
    let rig = Rig::with(Image::Glibc, "");

    let mark = format!("touch {}/ran", rig.dir.display());
    let traps = format!(
        "for key in core.fsmonitor core.pager filter.x.clean filter.x.process \
                    diff.x.textconv diff.external; do
            git config $key '{mark}'
        done
        mkdir -p .git/hooks
        for hook in pre-commit post-commit post-index-change reference-transaction; do
            printf '#!/bin/sh\\n{mark}' > .git/hooks/$hook
            chmod +x .git/hooks/$hook
        done
        echo '* filter=x diff=x' > .gitattributes
        echo changed > README"
    );
    let script = format!(
        "git init -q inner
        git -C inner -c user.name=a -c user.email=a commit -q --allow-empty -m a
        git add inner 2>/dev/null
        git commit -qm inner
        (cd inner; {traps})
        {traps}"
    );
    let session = rig.run(&script);

    assert!(session.read("agentd/changes.patch").contains("+changed"));
    assert!(!rig.dir.join("ran").exists());
}

#[test]
fn a_doctored_git_folder_brings_nothing_of_the_hosts_into_the_record() {
    let rig = Rig::with(Image::Glibc, "");

    let private_repository = "
        git init -q private
        cd private
        echo host-only-$((6*7)) > file
        git add .
        git commit -qm x
        git rev-parse HEAD";
    let commit = rig.sh(private_repository).text();
    let private = rig.dir.join("private/.git").display().to_string();
    for script in [
        format!(
            "mkdir -p .git/objects/info
            echo {private}/objects > .git/objects/info/alternates
            echo {commit} > .git/refs/heads/main"
        ),
        format!(
            "rm -rf .git/objects
            ln -s {private}/objects .git/objects
            echo {commit} > .git/HEAD"
        ),
        format!("rm -rf .git; echo 'gitdir: {private}' > .git"),
        format!("rm -rf .git; ln -s {private} .git"),
        "rm .git/HEAD .git/index; mkfifo .git/HEAD .git/index".into(),
        "truncate -s 2048G .git/packed-refs".into(),
    ] {
        let session = rig.run(&format!("echo plain > plain; {script}"));

        let patch = session.read("agentd/changes.patch");
        assert!(patch.contains("+plain"), "{script}");
        assert!(!patch.contains("host-only"), "{script}");
        assert!(!session.json["changes"]["kept_checkout"].is_null(), "{script}");
    }
}

#[test]
fn past_the_limits_the_head_the_tail_and_the_small_files_are_kept() {
    let rig = Rig::with(Image::Busybox, "limits = { output = \"64KiB\", record = \"1MiB\" }");

    let script = "
        seq 1000000
        head -c 2000000 /dev/urandom | tee large > .runa/large
        echo small | tee small > .runa/small";
    let session = rig.run(script);

    let output = session.output();
    let whole = rig.sh("seq 1000000").stdout;
    assert!(output.starts_with(&whole[..32 << 10]));
    assert!(output.ends_with(&whole[whole.len() - (32 << 10)..]));
    assert!(output.len() < 65 << 10);
    assert_eq!(session.json["output"]["omitted_bytes"], whole.len() - (64 << 10));
    assert!(rig.cli(&["logs", "last"]).says("left out").text().ends_with("\n1000000"));
    assert_eq!(session.read("runa/small"), "small\n");
    assert!(!session.record.join("runa/large").exists());
    assert_eq!(session.json["changes"]["files"], 1);
    assert_eq!(session.json["left_out"]["count"], 2);

    let kept = &session.json["changes"]["kept_checkout"]["path"];
    assert_eq!(rig.sh(&format!("wc -c < {kept}/large")).text(), "2000000");
}

#[test]
fn a_doctored_worktree_brings_nothing_of_the_hosts_into_the_record() {
    let rig = Rig::with(Image::Glibc, "");
    rig.sh("mkdir -p private/w; touch private/w/.git; echo host-only > private/w/file").exits(0);
    let private = rig.dir.join("private").display().to_string();

    for script in [
        format!("rm -r in/w; ln -s {private}/w in/w"),
        format!("rm -r in; ln -s {private} in"),
        format!("echo {private}/w/.git > .git/worktrees/w/gitdir"),
        "echo ../../../../../../../../private/w/.git > .git/worktrees/w/gitdir".into(),
    ] {
        let session = rig.run(&format!("git worktree add -q in/w; echo plain > plain; {script}"));
        let shown = rig.cli(&["diff", &session.id]).says("+plain").text();
        assert!(!shown.contains("host-only"), "{script}");
    }
}

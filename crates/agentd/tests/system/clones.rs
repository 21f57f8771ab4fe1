//! The clone follows its remote, whatever happens there between runs.

use agentd_testkit::{Image, Rig};

const LOOK: &str = "
    git rev-parse --abbrev-ref HEAD
    git status --short
    git fsck --no-dangling
    cat README
    ls";

#[test]
fn the_cache_follows_commits_renames_and_force_pushes() {
    let rig = Rig::with(Image::Glibc, "");

    for (change, expected) in [
        ("true", "main\nhello\nREADME\n"),
        (
            "echo two > README; touch b; git add .; git commit -qm two; git branch fix",
            "main\ntwo\nREADME\nb\n",
        ),
        ("git branch -m trunk", "trunk\ntwo\nREADME\nb\n"),
        (
            "git reset -q --hard HEAD~; git branch -m fix fix/a; git tag -am v v1",
            "trunk\nhello\nREADME\n",
        ),
        (
            "echo '* text eol=crlf' > .gitattributes; git add .; git commit -qm crlf",
            "trunk\nhello\r\nREADME\n",
        ),
    ] {
        let commit = rig.sh(&format!("cd origin; {change}; git rev-parse HEAD")).text();
        let session = rig.run(LOOK);

        assert_eq!(session.output(), expected, "{change}");
        assert_eq!(session.json["commit"].as_str(), Some(commit.as_str()), "{change}");
        assert_eq!(session.json["changes"]["refs"], serde_json::json!([]));
    }

    let refs = "for-each-ref --format='%(refname) %(objectname) %(symref)'";
    assert_eq!(
        rig.run(&format!("git {refs}")).output().trim_end(),
        rig.sh(&format!("git clone -q origin plain; git -C plain {refs}")).text()
    );
}

#[test]
fn an_updated_spare_is_the_same_as_a_fresh_clone() {
    const LISTING: &str = "
        export LC_ALL=C
        git status --short
        git diff
        for kind in d f l 'f -perm -100'; do
            find * -type $kind | sort
            echo
        done";
    let rig = Rig::with(Image::Glibc, "");

    let mut random = fastrand::Rng::with_seed(1);
    rig.run("true");

    for round in 0..12 {
        let mut change = String::new();
        for path in ["a", "b c", "d/e", "d/f"] {
            let make = random.choice([
                "true",
                "echo $N > \"$P\"",
                "echo > \"$P\"; chmod +x \"$P\"",
                "ln -s /etc \"$P\"",
                "mkdir \"$P\"; echo $N > \"$P/passwd\"",
            ]);
            change += &format!("P='{path}'; rm -rf \"$P\"; mkdir -p d; {}\n", make.unwrap());
        }

        let commit = format!(
            "cd origin
            N={round}
            {change}
            git add -A
            git commit -qm x --allow-empty"
        );
        rig.sh(&commit).exits(0);

        let untouched = agentd_testkit::eventually("the spare", || {
            let found = rig.sh("stat -c '%i %Z' state/cache/*/spares-*/*/repo/README");
            Some(found.stdout).filter(|inode| !inode.is_empty())
        });
        let session = rig.run(&format!("stat -c '%i %Z' README; {LISTING}"));

        let fresh =
            rig.sh(&format!("rm -rf plain; git clone -q origin plain; cd plain; {LISTING}"));
        assert_eq!(session.output(), untouched + &fresh.stdout, "{change}");
        assert_eq!(session.json["changes"]["refs"], serde_json::json!([]), "{change}");
    }
}

#[test]
fn a_ref_can_be_a_branch_a_tag_a_commit_or_any_ref() {
    let rig = Rig::with(Image::Busybox, "");

    let make_refs = "
        cd origin
        git rev-parse --short HEAD
        git tag -am v v1
        git switch -qc other
        echo other > README
        git commit -qam o
        git switch -q --detach
        echo pull > README
        git commit -qam p
        git update-ref refs/pull/1/head HEAD
        git switch -q main";
    let first = rig.sh(make_refs).text();
    for (name, expected) in
        [("other", "other"), ("v1", "hello"), ("refs/pull/1/head", "pull"), (&first, "hello")]
    {
        assert_eq!(
            rig.cli(&["run", "dev", "--ref", name, "--request", "cat README"]).text(),
            expected
        );
    }

    rig.cli(&["run", "dev", "--ref", "nope"]).exits(6).says("no branch or tag nope");
}

#[test]
fn no_session_changes_what_the_next_one_gets() {
    let rig = Rig::with(Image::Glibc, "");
    for _ in 0..3 {
        assert_eq!(rig.run(LOOK).output(), "main\nhello\nREADME\n");
        let script = "
            for file in README .git/objects/pack/*; do
                chmod u+w $file
                echo ruined > $file
            done";
        rig.run(script);
    }
}

#[test]
fn a_damaged_cache_is_fetched_again() {
    let rig = Rig::with(Image::Glibc, "");

    rig.run("true");
    agentd_testkit::until("the spare", || rig.sh("rm -r state/cache/*/spares-*/*").code == 0);
    rig.sh("rm -f state/cache/*/mirror/objects/pack/*").exits(0);
    assert_eq!(rig.run(LOOK).output(), "main\nhello\nREADME\n");
}

#[test]
fn empty_shallow_and_sha256_repositories_run_and_their_work_is_saved() {
    let rig = Rig::with(Image::Glibc, "");
    let setup = "
        git init -q --bare empty
        git -C origin commit -q --allow-empty -m more
        git clone -q --depth 1 file://$PWD/origin shallow
        git init -q --object-format=sha256 long
        git -C long commit -q --allow-empty -m first";
    rig.sh(setup).exits(0);

    for repo in ["empty", "shallow", "long"] {
        let script = "
            echo a > a
            git add a
            git commit -qm a
            git log --oneline
            echo b > b";
        let session = rig.session(&["run", "dev", repo, "--request", script]).ended("success");

        assert_eq!(session.json["changes"]["files"], 2, "{:#}", session.json);
        agentd_testkit::Output::of(rig.command(&["apply", "last"]).current_dir(rig.dir.join(repo)))
            .exits(0);
    }
}

#[test]
fn a_repository_with_its_own_runa_fails_setup() {
    let rig = Rig::with(Image::Busybox, "");

    rig.run("true");
    let commit_runa = "
        cd origin
        mkdir .runa
        touch .runa/x
        git add .
        git commit -qm runa";
    rig.sh(commit_runa).exits(0);

    rig.session(&["run", "dev"]).ended("infrastructure_failure").because("has its own .runa");
    assert_eq!(rig.containers(), [""; 0]);
}

#[test]
fn submodules_are_present_and_edits_in_them_keep_the_checkout() {
    let rig = Rig::with(Image::Glibc, "");
    let setup = "
        git clone -q origin library
        cd origin
        git -c protocol.file.allow=always submodule -q add ../library lib
        git commit -qm lib";
    rig.sh(setup).exits(0);

    let untouched = rig.run("cat lib/README; git status --short; echo x > new");
    assert_eq!(untouched.output(), "hello\n");
    assert_eq!(untouched.json["changes"]["files"], 1);
    assert!(untouched.json["changes"]["kept_checkout"].is_null());

    rig.run("git rm -q --cached lib; rm lib/.git; git add lib");
    rig.cli(&["diff", "last"]).says("+++ b/lib/README");

    let edited = rig.run("echo edit > lib/README");
    let kept = &edited.json["changes"]["kept_checkout"]["path"];
    assert_eq!(rig.sh(&format!("cat {kept}/lib/README")).text(), "edit");

    rig.sh("rm -rf library").exits(0);
    rig.cli(&["run", "dev"]).exits(6).says("cannot check out the submodules");
}

#[test]
fn lfs_files_are_present_and_new_objects_keep_the_checkout() {
    let rig = Rig::with(Image::Busybox, "");

    let setup = "
        cd origin
        git lfs install --local
        git lfs track '*.bin'
        echo large > a.bin
        git add .
        git commit -qm lfs
        git show HEAD:a.bin";
    rig.sh(setup).says("oid sha256");

    let read = rig.run("cat a.bin");
    assert_eq!(read.output(), "large\n");
    assert!(read.json["changes"]["refs"][0].is_null());
    assert!(read.json["changes"]["kept_checkout"].is_null());

    let added = rig.run("mkdir -p .git/lfs/objects/ab/cd; echo new > .git/lfs/objects/ab/cd/abcd");
    assert!(added.json["changes"]["kept_checkout"]["reason"].as_str().unwrap().contains("LFS"));

    rig.sh("rm -rf origin/.git/lfs/objects").exits(0);
    rig.cli(&["run", "dev"]).exits(6).says("cannot check out the LFS files");
}

#[test]
fn a_burst_leaves_a_spare_for_each_of_its_runs_and_those_follow_the_remote() {
    let rig = Rig::with(Image::Busybox, "");

    let burst = || {
        let run = || rig.run("cat README").output();
        std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(run)).map(|run| run.join().unwrap())
        })
    };
    assert_eq!(burst(), ["hello\n"; 4]);

    agentd_testkit::until("the spares", || {
        rig.sh("ls state/cache/*/spares-*").stdout.lines().count() > 1
    });
    rig.sh("cd origin; echo moved > README; git commit -qam moved").exits(0);
    assert_eq!(burst(), ["moved\n"; 4]);
}

#[test]
fn a_local_partial_clone_runs_and_is_left_as_it_was() {
    let rig = Rig::with(Image::Glibc, "");
    let setup = "
        cd origin
        git config uploadpack.allowFilter true
        echo two > README
        git commit -qam two";
    rig.sh(setup).exits(0);

    for (name, filter) in [("blobless", "blob:none"), ("treeless", "tree:0")] {
        let commit = format!(
            "cd {name}
            echo $RANDOM$$ > own
            git add .
            git commit -qm own"
        );
        let objects = format!("git -C {name} count-objects -v");
        let run = |script| rig.cli(&["run", "dev", name, "--request", script]).text();
        rig.sh(&format!("git clone -q --filter={filter} file://$PWD/origin {name}; {commit}"))
            .exits(0);
        let before = rig.sh(&objects).text();

        assert_eq!(
            run("git fsck; git show HEAD~2:README; git branch; ls"),
            "hello\n* main\nREADME\nown"
        );
        assert_eq!(rig.sh(&objects).text(), before);

        rig.sh(&commit).exits(0);
        assert_eq!(run("git rev-list --count HEAD"), "4");
    }
}

#[test]
fn a_local_clones_relative_submodules_come_from_beside_its_upstream() {
    let rig = Rig::with(Image::Glibc, "");
    let setup = "
        git clone -q origin library
        cd origin
        git -c protocol.file.allow=always submodule -q add ../library lib
        git commit -qm lib
        git clone -q -o upstream $PWD ../projects/mine";
    rig.sh(setup).exits(0);

    let script = "cat lib/README; git remote get-url origin";
    let seen = rig.cli(&["run", "dev", "projects/mine", "--request", script]).text();
    assert_eq!(seen, format!("hello\n{}/projects/mine", rig.dir.display()));
}

#[test]
fn an_lfs_file_that_was_only_touched_is_no_change() {
    let rig = Rig::with(Image::Busybox, "");
    let setup = "
        cd origin
        git lfs install --local
        git lfs track '*.bin'
        echo large | tee touched.bin > edited.bin
        git add .
        git commit -qm lfs";
    rig.sh(setup).exits(0);

    let session = rig.run("touch touched.bin; echo LARGE > edited.bin");
    assert_eq!(session.json["changes"]["files"], 1);
    assert!(session.read("agentd/changes.patch").contains("+LARGE"));
}

#[test]
fn submodules_can_be_skipped() {
    let rig = Rig::with(Image::Glibc, "submodules = false");
    let setup = "
        git clone -q origin library
        cd origin
        git -c protocol.file.allow=always submodule -q add ../library lib
        git commit -qm lib
        rm -rf ../library";
    rig.sh(setup).exits(0);

    let session = rig.run("ls -A lib; git status --short; echo x > new");
    assert_eq!(session.output(), "");
    assert_eq!(session.json["changes"]["files"], 1);
    assert!(session.json["changes"]["kept_checkout"].is_null());
}

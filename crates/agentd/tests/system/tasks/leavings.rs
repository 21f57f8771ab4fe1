//! What `precheck` and `verify` leave in the clone is not the agent's work.

use agentd_testkit::{Image, Rig, Session, Signal};
use serde_json::json;

/// The files in the session's patch.
pub fn patched(session: &Session) -> Vec<String> {
    let patch = session.read("agentd/changes.patch");
    let headers = patch.lines().filter_map(|line| line.strip_prefix("diff --git a/"));
    headers.map(|paths| paths.split(' ').next().unwrap().to_owned()).collect()
}

fn rig_with(step: &str, script: &str) -> Rig {
    let key = r#"credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#;
    let rig =
        Rig::with(Image::Glibc, &format!("{key}\n{step} = [\"sh\", \"-ec\", '''{script}''']"));
    rig.sh("cd origin; echo 0 | tee lock > old; git add .; git commit -qm more").exits(0);
    rig
}

#[test]
fn what_precheck_leaves_is_work_only_once_it_is_changed_or_committed() {
    let precheck = "
        echo $KEY > dump
        for file in lock edited committed; do echo precheck >> $file; done
        rm -f old
        git init -q --template= dependency
        git branch -f probe $(git commit-tree -m probe HEAD^{tree})
        if [ -e .runa/refuse ]; then rm mine; exit 4; fi";
    let rig = rig_with("precheck", precheck);

    let script = "
        cat lock
        touch dump
        echo agent | tee -a edited > mine
        git add committed
        git commit -qm mine";
    let first = rig.run(script);
    assert_eq!(first.output(), "0\nprecheck\n");
    assert_eq!(patched(&first), ["committed", "edited", "mine"]);
    let changes = &first.json["changes"];
    assert_eq!(changes["refs"].as_array().unwrap().len(), 1, "{changes}");
    assert_eq!(changes["credentials_found"], json!([]));
    assert_eq!(changes["kept_checkout"], json!(null));

    // This time it changes the restored work too, and then refuses and deletes a part of it.
    let second =
        rig.session(&["resume", "last", "--request", "touch .runa/refuse"]).ended("success");
    let third = rig.session(&["resume", "last"]).ended("nothing_ready");
    for later in [second, third] {
        assert_eq!(later.read("agentd/changes.patch"), first.read("agentd/changes.patch"));
    }
}

#[test]
fn nothing_that_verify_does_is_work_even_across_a_restart() {
    let verify = "
        echo $KEY > dump
        echo verify >> lock
        rm old mine
        git add -A
        git commit -qm verify
        git branch -D side
        git switch -qc verified
        git init -q --template= nested
        touch .runa/paused
        until [ -e .runa/go ]; do sleep 0.02; done";
    let mut rig = rig_with("verify", verify);

    let script = "
        git branch side $(git commit-tree -p HEAD -m side HEAD^{tree})
        echo agent > mine";
    let running = rig.paused("dev", script);
    rig.end(Signal::SIGKILL);
    rig.start().release(&running);
    let session = rig.wait(&running.id).ended("success");

    assert_eq!(patched(&session), ["mine"]);
    let changes = &session.json["changes"];
    let sources: Vec<_> =
        changes["refs"].as_array().unwrap().iter().map(|it| &it["source"]).collect();
    assert_eq!(sources, ["refs/heads/main", "refs/heads/side"]);
    assert_eq!(changes["credentials_found"], json!([]));
    assert_eq!(changes["kept_checkout"], json!(null));
}

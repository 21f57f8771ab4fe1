//! The commands that a session has for its task and its children.

use agentd_testkit::{Image, Rig, Signal, until};
use serde_json::Value;

fn rig(image: Image) -> Rig {
    let mut rig = Rig::default();
    rig.profile("dev", image, "spawn = [\"worker\"]").profile("worker", Image::Busybox, "").start();
    rig
}

#[test]
fn a_script_spawns_waits_wakes_and_stops() {
    let script = r#"
        echo sketch > draft
        good=$(agentd spawn worker --title Paint --request 'cat ${AGENTD_WAKE:-draft} >> result')
        bad=$(printf '\357\273\277exit 5' | agentd spawn worker --request-file -)
        agentd wait ${good%%-*} $bad || echo "exit $?"
        git show agentd/$good:result

        agentd say $good -again
        agentd wait --json $good > .runa/woken.json
        git show agentd/$good:result > .runa/result
        git fsck --strict --no-dangling

        slow=$(agentd spawn worker --request 'sleep 600')
        agentd stop $slow
        agentd wait $slow || echo "exit $?"

        agentd spawn dev --request true || echo "refused $?"
        agentd wait ffffffff || echo "unknown $?"
        agentd tell --help"#;
    let rig = rig(Image::Glibc);
    let session = rig.run(script);

    let output = session.output();
    for line in [
        " (Paint): done\nOutcome: success\nIts work is the branch agentd/",
        "Outcome: work_failed, exit code 5",
        "exit 5\nsketch\n",
        "exit 130\n",
        "refused 1\n",
        "unknown 1\n",
    ] {
        assert!(output.contains(line), "no {line:?} in {output}");
    }

    let woken: Value = serde_json::from_str(&session.read("runa/woken.json")).unwrap();
    assert_eq!(woken[0]["branch"], format!("agentd/{}", woken[0]["task_id"].as_str().unwrap()));
    assert_eq!(session.read("runa/result").trim_end(), "sketch\n-again");
    assert_eq!(session.events("note")[0]["text"], "--help");
}

#[test]
fn a_script_parks_for_a_time_for_its_children_and_for_an_answer() {
    let script = r#"
        echo "${AGENTD_WAKE_CAUSE:-first}" >> .runa/causes
        case $AGENTD_WAKE_CAUSE in
            "") agentd park --until 1ms ;;
            time) agentd spawn worker --request 'echo made > file' > .runa/child; agentd park ;;
            tasks) agentd wait; test -s .git/refs/heads/agentd/$(cat .runa/child)
                   agentd park --ask '-v or not?' ;;
            answer) cat $AGENTD_WAKE ;;
        esac"#;
    let rig = rig(Image::Busybox);
    let id = rig.detach("dev", script);

    until("the question", || rig.cli(&["tasks"]).text().contains("asks: -v or not?"));
    rig.cli(&["say", &id, "Not"]).exits(0);

    let last = rig.wait(&id).ended("success");
    assert_eq!(last.read("runa/causes"), "first\ntime\ntasks\nanswer\n");
    assert_eq!(last.output().trim_end(), "Not");
}

#[test]
fn a_wait_lasts_through_a_restart_of_the_daemon() {
    let mut rig = rig(Image::Glibc);
    let script = "child=$(agentd spawn worker --request 'agentd ask Colour > result')
        agentd wait $child
        git show agentd/$child:result";
    let id = rig.detach("dev", script);
    until("the question", || rig.cli(&["tasks"]).text().contains("asks: Colour"));

    rig.end(Signal::SIGKILL);
    rig.start();
    let tasks = rig.cli(&["tasks", "--json"]).json();
    let child = tasks[1]["task_id"].as_str().unwrap();
    until("the question again", || rig.session(&["show", child]).json["questions"][0] == "Colour");
    rig.cli(&["say", child, "teal"]).exits(0);

    assert!(rig.wait(&id).ended("success").output().ends_with("teal\n"));
}

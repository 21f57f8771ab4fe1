//! One scripted task of 20 steps, by the built-in agent and by two others.

use std::fs;

use agentd_testkit::{Authority, Rig, Server, rig_for_example, scripted_model};

use crate::timing::{compare, report, time};

/// The last step notes the peak memory of each process that is left, but for init and its own
/// shell.
const MEASURE: &str = "for p in /proc/[0-9]*; do [ $p = /proc/1 -o $p = /proc/$$ ] || \
                       grep -s VmHWM $p/status; done > /seen/memory; true";

pub fn measure() {
    let work = (1..20).map(|step| match step % 4 {
        0 => "git status --short".to_owned(),
        1 => format!("seq {step}00 > file-{step}"),
        2 => format!("cat file-{}", step - 1),
        _ => format!("sed -i s/1/one/ file-{}", step - 2),
    });
    let authority = Authority::default();
    let model =
        Server::start(scripted_model(work.chain([MEASURE.into()]).collect()), Some(&authority));
    let run = |rig: &Rig| {
        let taken = time(&mut rig.command(&["run", "dev", "origin", "--request", "Do the task"]));
        assert_eq!(rig.session(&["show", "last"]).json["changes"]["files"], 5);
        taken
    };
    let megabytes = |rig: &Rig| {
        let noted = fs::read_to_string(rig.dir.join("seen/memory")).unwrap();
        noted.split_whitespace().filter_map(|word| word.parse::<f64>().ok()).sum::<f64>() * 1024.0
            / 1e6
    };
    let ours = rig_for_example("built-in", &model, &authority);
    for agent in ["claude-code", "codex"] {
        let theirs = rig_for_example(agent, &model, &authority);
        compare(
            "built-in agent, 20 steps: whole session",
            agent,
            5,
            || run(&ours),
            || run(&theirs),
        );
        let [ours, theirs] = [&ours, &theirs].map(megabytes);
        report("its peak memory", ours / theirs, agent, &format!("{ours:.1} MB / {theirs:.1} MB"));
    }
}

//! A night of 50 tasks, with a spent quota, a git server that is away, and kills of the daemon.

mod backlog;
mod world;

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentd_testkit::{Image, Output, Rig, within};
use backlog::{PROFILES, Planned};
use serde_json::Value;
use world::Outage;

use crate::faults::{self, Fault, SetOnDrop};

const LONGEST_WAIT: Duration = Duration::from_secs(600);
const OUTAGE: Duration = Duration::from_secs(15);

#[test]
fn every_task_is_done_exactly_once() {
    let mut random = faults::seeded();
    let (quota, remote) = (Arc::<Outage>::default(), Arc::<Outage>::default());
    let mut rig = Rig::default();
    let model = world::start_model(Arc::clone(&quota));
    let git = world::start_git_server(&rig.dir, Arc::clone(&remote));
    configure(&mut rig, model.port, git.port);

    let plan = backlog::plan(&mut random);
    fs::write(rig.dir.join("backlog.toml"), backlog::to_toml(&plan)).unwrap();
    rig.start().cli(&["add", "backlog.toml"]).exits(0);

    let rig = Mutex::new(rig);
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| faults::inflict(&rig, &[Fault::KillDaemon], random, &is_over));
        scope.spawn(|| answer_questions(&rig, &is_over));
        let _also_on_panic = SetOnDrop(&is_over);

        for (done, outage, kind) in [(8, &quota, "quota"), (22, &remote, "remote")] {
            until_tasks(&rig, "progress", |tasks| count(tasks, "done") >= done);
            outage.is_on.store(true, Ordering::Relaxed);
            until_tasks(&rig, kind, |tasks| tasks.iter().any(|it| it["waits_for"]["kind"] == kind));
            std::thread::sleep(OUTAGE);
            outage.is_on.store(false, Ordering::Relaxed);
            println!("{kind}: {} refusals", outage.refusals.load(Ordering::Relaxed));
        }
        until_tasks(&rig, "the morning", |tasks| count(tasks, "done") == 50);
    });

    check(&rig.into_inner().unwrap(), &plan);
}

fn configure(rig: &mut Rig, model_port: u16, git_port: u16) {
    rig.sh("mkdir shared").exits(0);
    rig.env.insert("MODEL_KEY", "the-key-of-the-night".into());
    rig.daemon_keys.insert("max_sessions", 4.into());
    rig.profiles += "[[notify]]\ncommand = [\"sh\", \"-c\", \"cat >> notices\"]\n";

    for name in PROFILES {
        rig.sh(&format!("git clone -q --bare origin {name}.git")).exits(0);
        let keys = format!(
            r#"repo = "http://127.0.0.1:{git_port}/{name}.git"
            publish = "branch"
            spawn = ["{name}"]
            park_after = "1s"
            network.mode = "allowlist"
            [profiles.agent]
            base_url = "http://localhost:{model_port}/v1"
            api = "chat"
            model = "m"
            api_key_source = "MODEL_KEY"
            [[profiles.mounts]]
            source = "shared"
            target = "/shared"
            read_only = false"#
        );
        rig.profile(name, Image::Host, &keys);
    }
}

fn cli(rig: &Mutex<Rig>, words: &[&str]) -> Output {
    let mut command = rig.lock().unwrap().command(words);
    Output::of(&mut command)
}

/// `None` while the daemon is away.
fn tasks(rig: &Mutex<Rig>) -> Option<Vec<Value>> {
    std::thread::sleep(Duration::from_millis(200));
    serde_json::from_str(&cli(rig, &["tasks", "--all", "--json"]).stdout).ok()
}

fn count(tasks: &[Value], state: &str) -> usize {
    tasks.iter().filter(|task| task["state"] == state).count()
}

fn until_tasks(rig: &Mutex<Rig>, what: &str, holds: impl Fn(&[Value]) -> bool) {
    within(LONGEST_WAIT, what, || {
        let tasks = tasks(rig)?;
        let failed = tasks.iter().find(|task| task["state"] == "failed");
        assert!(failed.is_none(), "{failed:#?}");
        holds(&tasks).then_some(())
    });
}

/// Some get their answer in the container, some while they park, and most once they are parked.
fn answer_questions(rig: &Mutex<Rig>, is_over: &AtomicBool) {
    while !is_over.load(Ordering::Relaxed) {
        for task in tasks(rig).unwrap_or_default() {
            if task["waits_for"]["kind"] == "answer" {
                cli(rig, &["say", task["task_id"].as_str().unwrap(), "Yes"]);
            }
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(..4000)));
    }
}

fn check(rig: &Rig, plan: &[Planned]) {
    let tasks = rig.cli(&["tasks", "--all", "--json"]).json();
    let tasks = tasks.as_array().unwrap();
    assert_eq!(tasks.len(), 50);
    let shared = |name: &str| fs::read_to_string(rig.dir.join("shared").join(name)).unwrap();

    for Planned { key, profile, after, child, .. } in plan {
        let task = tasks.iter().find(|task| task["work_unit"] == *key).unwrap();
        let last = task["sessions"].as_array().unwrap().last().unwrap().as_str().unwrap();
        let pushed = |file: &str| {
            rig.sh(&format!("git -C {profile}.git show agentd/{profile}/{last}:{file}")).text()
        };

        assert_eq!((shared(key).as_str(), pushed(key).as_str()), ("\n", "begun\ndone"), "{key}");
        if let Some(child) = child {
            assert_eq!((shared(child).as_str(), pushed(child).as_str()), ("\n", "done"), "{child}");
        }
        for predecessor in plan.iter().filter(|other| after.contains(&other.key)) {
            assert!(shared(&format!("saw-{key}")).lines().any(|done| done == predecessor.key));
            if predecessor.profile == *profile {
                assert_eq!(pushed(&predecessor.key), "begun\ndone", "{key}");
            }
        }
    }

    let branches = rig.sh("for it in *.git; do git -C $it branch --list 'agentd/*'; done").text();
    assert_eq!(branches.lines().count(), plan.len());
    let sessions = rig.sessions();
    rig.cli(&["audit", "verify"]).exits(0).says(&format!("Checked {} records", sessions.len()));
    assert_eq!(rig.containers(), [""; 0]);

    let tally = |values: Vec<String>| {
        let mut counts = BTreeMap::<_, usize>::new();
        values.into_iter().for_each(|value| *counts.entry(value).or_default() += 1);
        counts
    };
    let ends = tally(
        sessions.iter().map(|it| format!("{} {}", it["outcome"], it["awaits"]["kind"])).collect(),
    );
    let notices = fs::read_to_string(rig.dir.join("notices")).unwrap();
    let notices = notices.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let notices = tally(notices.map(|notice| notice["event"].to_string()).collect());
    println!("sessions: {ends:#?}\nnotices: {notices:#?}");
    assert_eq!(ends[r#""success" null"#], 50);
    assert!(!notices.contains_key(r#""failure""#) && !notices.contains_key(r#""publish_failed""#));
}

//! What it costs to watch a busy repository on a real Gitea, and how soon a label starts work.

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, SystemTime};

use agentd_core::forge::Kind;
use agentd_testkit::forges::{MAINTAINER, STRANGER, TestForge};
use agentd_testkit::{Image, Rig, until, within};

use crate::timing::{bare_run, compare, report};

const ISSUES: usize = 1000;
const PULLS: usize = 100;
const IDLE_LOOKS: usize = 30;

/// Its first instruction leaves a file.
const PROFILE: &str = r#"
    repo_token_source = "REPO_TOKEN"
    publish = "pull-request"
    command = ["sh", "-c", ": > .runa/begun; echo more >> README"]
    forge = { kind = "gitea", senders = ["maintainer"], label = "agent", poll = "1s" }"#;

pub fn measure() {
    let forge = TestForge::start(Kind::Gitea);
    for _ in 0..ISSUES - PULLS {
        forge.open_issue(STRANGER, "Something else", "");
    }
    for _ in 0..PULLS {
        forge.label(MAINTAINER, open_issue(&forge), "agent");
    }

    let mut rig = Rig::default();
    rig.env.insert("REPO_TOKEN", forge.token());
    rig.profile("dev", Image::Busybox, &format!("repo = {:?}{PROFILE}", forge.repo_url())).start();
    until_in_review(&rig, PULLS);

    let looks = starts_of_looks(&forge);
    count_requests(&forge, &looks);

    let mut tasks = PULLS;
    let start = || {
        tasks += 1;
        label_one(&rig, &forge, &looks, tasks)
    };
    compare("the look that finds a label to the first instruction", "R", 15, start, bare_run);
}

fn count_requests(forge: &TestForge, looks: &Receiver<SystemTime>) {
    // Until then, looks still find what agentd itself has written. The last has only begun.
    std::thread::sleep(Duration::from_secs(30));
    looks.try_iter().count();
    looks.iter().nth(IDLE_LOOKS);
    let all = forge.front.looks();
    let counts = all.iter().rev().skip(1).take(IDLE_LOOKS).map(Vec::len);

    let mean = counts.clone().sum::<usize>() as f64 / IDLE_LOOKS as f64;
    let most = format!("at most {}", counts.max().unwrap());
    report("an idle look, 1,000 issues and 100 pull requests", mean, "requests", &most);
}

/// Its task is number `tasks`, and is in review when this returns.
fn label_one(rig: &Rig, forge: &TestForge, looks: &Receiver<SystemTime>, tasks: usize) -> Duration {
    let issue = open_issue(forge);
    looks.try_iter().count();
    // By the second look from now, the new issue is old news. The label comes well before the third.
    looks.iter().nth(1);
    std::thread::sleep(Duration::from_millis(400));
    forge.label(MAINTAINER, issue, "agent");

    let found = looks.recv().unwrap();
    // Looking would take a core from the session.
    std::thread::sleep(Duration::from_secs(1));
    until_in_review(rig, tasks);

    let sessions = rig.sessions();
    let is_its = |it: &&serde_json::Value| it["work_unit"] == *issue.to_string();
    let record = sessions.iter().filter(is_its).find(|it| it["state"] == "sealed").unwrap();
    let begun = std::fs::metadata(format!("{}/runa/begun", record["record"].as_str().unwrap()));
    begun.unwrap().modified().unwrap().duration_since(found).unwrap()
}

fn open_issue(forge: &TestForge) -> u64 {
    forge.open_issue(MAINTAINER, "The parser fails", "It stops at empty lines.")
}

fn starts_of_looks(forge: &TestForge) -> Receiver<SystemTime> {
    let (sender, starts) = channel();
    forge.front.spoil(move |asked| {
        if asked.begins_a_look() {
            let _ = sender.send(SystemTime::now());
        }
        None
    });
    starts
}

fn until_in_review(rig: &Rig, count: usize) {
    within(Duration::from_mins(20), "the pull requests", || {
        let tasks = rig.cli(&["tasks", "--json"]).json();
        let open = tasks.as_array()?.iter().filter(|task| task["pull_request"]["state"] == "open");
        (open.count() == count).then_some(())
    });
    until("the seals", || rig.cli(&["ps", "--json"]).json()[0].is_null());
}

//! Two real minutes of cron.

use std::time::Duration;

use agentd_testkit::{Image, Rig, Signal, until, within};
use serde_json::Value;

#[test]
fn each_schedule_fires_on_its_own_by_its_own_rules() {
    let mut rig = Rig::default();
    let every_minute = |more: &str| format!("schedule = \"* * * * *\"\n{more}");
    let slow =
        |overlap: &str| every_minute(&format!("request = \"sleep 300\"\noverlap = \"{overlap}\""));
    rig.profile("quick", Image::Busybox, &every_minute("request = \"echo fired\""));
    rig.profile("broken", Image::Busybox, &every_minute("repo = \"absent\""));
    rig.profile("unchanged", Image::Busybox, &every_minute("skip_unchanged = true"));
    for overlap in ["allow", "skip", "queue"] {
        rig.profile(overlap, Image::Busybox, &slow(overlap));
    }
    let states = |rig: &Rig, profile: &str| -> Vec<String> {
        let sessions = rig.sessions().into_iter().filter(|session| session["profile"] == profile);
        sessions
            .map(|session| {
                session.get("outcome").unwrap_or(&session["state"]).as_str().unwrap().to_owned()
            })
            .collect()
    };
    rig.start();

    until("the first fires", || {
        states(&rig, "unchanged") == ["success"] && states(&rig, "quick") == ["success"]
    });
    // A restart within the minute must not fire again.
    rig.end(Signal::SIGQUIT);
    rig.start();
    let skipped = within(Duration::from_secs(80), "the second fires", || {
        let skipped = rig.cli(&["ps", "--skipped", "--json"]).json().as_array().unwrap().clone();
        (skipped.len() >= 2
            && states(&rig, "quick") == ["success"; 2]
            && states(&rig, "allow") == ["running"; 2])
            .then_some(skipped)
    });
    until("the other fires", || {
        states(&rig, "broken") == ["infrastructure_failure"; 2]
            && states(&rig, "queue") == ["running", "queued"]
    });

    assert_eq!(states(&rig, "skip"), ["running"]);
    assert_eq!(states(&rig, "unchanged"), ["success"]);

    let cause = |profile: &str| {
        skipped.iter().find(|fire: &&Value| fire["profile"] == profile).unwrap()["cause"]
            .to_string()
    };
    assert!(cause("skip").contains("still running"));
    assert!(cause("unchanged").contains("unchanged"));
    rig.cli(&["ps", "--all"]).says("2 skipped fires");

    let quick = rig.cli(&["ps", "--all", "--profile", "quick", "--json"]).json();
    let minute = |index: usize| quick[index]["queued_timestamp"].as_str().unwrap()[..16].to_owned();
    assert_eq!(quick[0]["trigger"], "schedule");
    assert_ne!(minute(0), minute(1));
}

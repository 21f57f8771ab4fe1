//! Many sessions under faults at random moments. `scripts/soak` runs this in namespaces of its
//! own, with an empty container store and a small disk for the audit root.

mod clients;
mod faults;
mod night;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use agentd_testkit::{Image, Rig, Signal, megabytes, podman, within};
use clients::{Run, submit};
use faults::{Fault, SetOnDrop, processes};
use serde_json::Value;

const AT_ONCE: usize = 200;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// These rounds kill the daemon too.
const FIRST_ROUNDS: [(usize, &[Fault]); 2] = [(600, &Fault::ALL); 2];
/// One daemon lives through these, so that a leak would add up.
const LAST_ROUNDS: [(usize, &[Fault]); 8] = [(AT_ONCE, &[Fault::KillPodman, Fault::FillDisk]); 8];

#[test]
fn every_acknowledged_run_ends_in_one_sealed_record_and_nothing_is_left() {
    let disk = PathBuf::from(std::env::var("AGENTD_SOAK_DISK").expect("run scripts/soak"));
    let mut random = faults::seeded();

    let mut rig = Rig::default();
    rig.sh(&format!("mkdir shared; echo the-secret-value > key; ln -s {} audit", disk.display()))
        .exits(0);
    rig.daemon_keys.insert("max_sessions", AT_ONCE.into());
    let more = r#"
        credentials = [{ name = "KEY", file = "key" }]
        mounts = [{ source = "shared", target = "/shared", read_only = false }]"#;
    rig.profile("dev", Image::Busybox, more).start();
    let at_first = footprint(&rig);
    let dir = rig.dir.clone();
    let rig = Mutex::new(rig);

    let mut runs = Vec::new();
    let mut footprints = Vec::new();
    for (round, (sessions, faults)) in FIRST_ROUNDS.into_iter().chain(LAST_ROUNDS).enumerate() {
        let is_over = AtomicBool::new(false);
        let for_faults = random.fork();
        std::thread::scope(|scope| {
            scope.spawn(|| faults::inflict(&rig, faults, for_faults, &is_over));
            let _also_on_panic = SetOnDrop(&is_over);
            let _ = fs::remove_file(dir.join("shared/go"));
            let mut stuck = Vec::new();
            let goal = runs.len() + sessions;
            while runs.len() < goal {
                runs.push(submit(&rig, &mut random, &mut stuck));
            }
            within(LONGEST_WAIT, "every place to be taken", || {
                let running =
                    unfinished(&rig)?.iter().filter(|it| it["state"] == "running").count();
                (running == AT_ONCE).then_some(())
            });
            fs::write(dir.join("shared/go"), "").unwrap();
            within(LONGEST_WAIT, "every seal", || unfinished(&rig).filter(Vec::is_empty));
        });
        footprints.push(footprint(&rig.lock().unwrap()));
        println!("round {round}: {} runs, {:?}", runs.len(), footprints[round]);
    }

    let mut rig = rig.into_inner().unwrap();
    check_records(&rig, &runs);
    // The gaps in the heap take some rounds to level off, and then vary by half a megabyte.
    let [.., level, _, _, _, last] = &footprints[..] else { unreachable!() };
    assert!(last.megabytes < level.megabytes + 1.0, "{footprints:?}");
    assert!(last.descriptors <= at_first.descriptors, "{at_first:?}, {footprints:?}");

    assert_eq!(rig.end(Signal::SIGTERM), 0);
    check_nothing_is_left(&dir);
}

fn unfinished(rig: &Mutex<Rig>) -> Option<Vec<Value>> {
    let mut ps = rig.lock().unwrap().command(&["ps", "--json"]);
    serde_json::from_slice(&ps.output().unwrap().stdout).ok()
}

/// What the idle daemon holds.
#[derive(Debug)]
struct Footprint {
    /// Its own memory, without its code.
    megabytes: f64,
    descriptors: usize,
}

fn footprint(rig: &Rig) -> Footprint {
    // The last fault may have been a kill of Podman's service, whose handle takes a descriptor.
    rig.run("true");
    // The daemon gives memory back once it has been at rest for a while.
    std::thread::sleep(Duration::from_secs(15));

    Footprint {
        megabytes: megabytes(rig.pid(), "RssAnon"),
        descriptors: fs::read_dir(format!("/proc/{}/fd", rig.pid())).unwrap().count(),
    }
}

fn check_records(rig: &Rig, runs: &[Run]) {
    let sessions = rig.sessions();
    let mut outcomes = BTreeMap::new();
    for Run { id, lines, code } in runs {
        let [session] =
            sessions.iter().filter(|it| it["session_id"] == *id).collect::<Vec<_>>()[..]
        else {
            panic!("{id} is not listed exactly once");
        };
        let read = |path: &str| {
            let file = Path::new(session["record"].as_str().unwrap()).join(path);
            fs::read_to_string(file).unwrap_or_else(|error| panic!("{path}: {error}: {session:#}"))
        };
        let Ok(starts) = fs::read(rig.dir.join("shared").join(id)) else {
            assert_eq!(session["outcome"], "infrastructure_failure", "{session:#}");
            let reason = session["reason"].as_str().unwrap().replace(id, "ID");
            *outcomes.entry(format!("{reason:.200}")).or_insert(0) += 1;
            continue;
        };

        assert_eq!(starts.len(), 1, "{session:#}");
        assert_eq!(session["exit_code"], *code, "{session:#}");
        let printed: String = (1..=*lines).map(|line| format!("{line}\n")).collect();
        assert!(read("agentd/output.log") == printed + "[masked:KEY]\n", "{session:#}");
        assert!(read("agentd/changes.patch").ends_with(&format!("+{id} [masked:KEY]\n")));
        assert_eq!(session["masking"], "complete");
        *outcomes.entry("ran to the end".into()).or_insert(0) += 1;
    }

    println!("{outcomes:#?}");
    assert!(outcomes["ran to the end"] > runs.len() * 995 / 1000);
    assert_eq!(fs::read_dir(rig.dir.join("audit/dev")).unwrap().count(), sessions.len());
    rig.cli(&["audit", "verify"]).exits(0).says(&format!("Checked {} records", sessions.len()));
    assert_eq!(rig.sh("grep -rl the-secret-value audit/ daemon.log").exits(1).stdout, "");
}

fn check_nothing_is_left(dir: &Path) {
    let containers = podman(&["ps", "--all", "--external", "--format", "{{.Names}} {{.Status}}"]);
    assert_eq!(containers.text(), "");

    let temporary = "
        find state/sessions state/trash state/kept -mindepth 1 -maxdepth 1
        find state -name 'draft*'";
    assert_eq!(agentd_testkit::sh(dir, &format!("set +e; {temporary}")).stdout, "");
    assert_eq!(fs::read_to_string("/proc/sysvipc/shm").unwrap().lines().count(), 1, "credentials");

    // Podman keeps one process, which holds the user's namespace.
    let is_expected = |pid: u32, words: &str| {
        pid <= std::process::id() || words.starts_with("catatonit") || words.trim() == "podman"
    };
    let left = || processes().filter(|(pid, words)| !is_expected(*pid, words)).collect::<Vec<_>>();
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(left(), []);
}

//! What goes wrong meanwhile.

use std::fs::{self, File};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agentd_testkit::{Rig, Signal};
use nix::unistd::Pid;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillDaemon,
    KillPodman,
    FillDisk,
}

impl Fault {
    pub const ALL: [Self; 3] = [Self::KillDaemon, Self::KillPodman, Self::FillDisk];
}

/// Prints its seed, so that a run can be repeated.
pub fn seeded() -> fastrand::Rng {
    let seed =
        std::env::var("AGENTD_SOAK_SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("seed {seed}");
    fastrand::Rng::with_seed(seed)
}

/// Ends the faults, also if the test panics.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn inflict(
    rig: &Mutex<Rig>,
    faults: &[Fault],
    mut random: fastrand::Rng,
    is_over: &AtomicBool,
) {
    let dir = rig.lock().unwrap().dir.clone();
    let mut inflicted = [0; 3];
    while !is_over.load(Ordering::Relaxed) {
        let fault = *random.choice(faults).unwrap();
        let mut pause = |millis| std::thread::sleep(Duration::from_millis(random.u64(millis)));
        match fault {
            Fault::KillDaemon => {
                rig.lock().unwrap().end(Signal::SIGKILL);
                pause(0..1000);
                rig.lock().unwrap().start();
            }
            Fault::KillPodman => {
                // The namespace holds only what this test has started.
                for (pid, _) in processes().filter(|(_, words)| words.contains(" system service "))
                {
                    let _ = nix::sys::signal::kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
                }
            }
            Fault::FillDisk => {
                let filler = dir.join("audit/filler");
                let mut file = File::create(&filler).unwrap();
                std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
                pause(500..4000);
                fs::remove_file(filler).unwrap();
            }
        }
        inflicted[fault as usize] += 1;
        pause(1000..12_000);
    }
    println!("{:?}", Fault::ALL.iter().zip(inflicted).collect::<Vec<_>>());
}

/// Each with its command line.
pub fn processes() -> impl Iterator<Item = (u32, String)> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some((pid, fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ")))
    })
}

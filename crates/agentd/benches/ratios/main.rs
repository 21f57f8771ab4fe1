//! Prints each measure as a ratio to something timed in turn with it. `docs/performance.md`
//! explains them. Arguments choose parts by name.

mod agents;
mod fixture;
mod forges;
mod gateway;
mod history;
mod memory;
mod repositories;
mod sessions;
mod tasks;
mod timing;
mod volume;

const PARTS: [(&str, fn()); 11] = [
    ("sessions", sessions::measure),
    ("repositories", repositories::measure),
    ("volume", volume::measure),
    ("memory", memory::measure),
    ("gateway", gateway::measure),
    ("agents", agents::measure),
    ("wakes", tasks::measure_wakes),
    ("backlogs", tasks::measure_backlogs),
    ("search", tasks::measure_search),
    ("forges", forges::measure),
    ("history", history::measure),
];

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(chosen.iter().all(|word| names.contains(&word.as_str())), "the parts are {names:?}");
    println!("{}", agentd_testkit::podman(&["--version"]).text());
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!("\n{name}");
            part();
        }
    }
}

//! A daemon with one agent's example, and a model that the test steers.

use agentd_testkit::{Authority, Rig, Server, SteeredModel, rig_for_example};

pub struct Example {
    pub model: SteeredModel,
    pub rig: Rig,
    _server: Server,
}

impl Example {
    pub fn of(agent: &str) -> Self {
        let authority = Authority::default();
        let (model, routes) = SteeredModel::new();
        let server = Server::start(routes, Some(&authority));
        Self { model, rig: rig_for_example(agent, &server, &authority), _server: server }
    }

    /// Makes the daemon take up changes to `rig.profiles`.
    pub fn reload(&self) {
        self.rig.write_config();
        self.rig.cli(&["reload"]).exits(0);
    }

    pub fn start(&self, request: &str) -> String {
        self.rig.cli(&["run", "dev", "origin", "--detach", "--request", request]).text()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for session in self.rig.sessions() {
                let id = session["session_id"].as_str().unwrap();
                eprintln!("{id}: {}", self.rig.cli(&["logs", id]).stdout);
            }
        }
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text}");
}

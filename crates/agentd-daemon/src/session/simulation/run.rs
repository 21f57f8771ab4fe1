//! Takes one run to its seal, with a new daemon after each that dies.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use agentd_config::{Config, Host};
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::summary::Trigger;
use agentd_protocol::api::RunRequest;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use super::job::Script;
use super::ports::ports;
use super::world::World;
use crate::clock::now;
use crate::live::Live;
use crate::queue::summarize;
use crate::session::context::Session;
use crate::session::driver::Driver;
use crate::store::ledger::Entry;

/// Of both profiles.
pub const TIMEOUT: Duration = Duration::from_secs(40);

const TIME_TO_RESTART: Duration = Duration::from_millis(700);
const STUCK_AFTER: Duration = Duration::from_secs(600);

/// Its credential's source is a variable that every test has.
static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    let text = r#"
        [[profiles]]
        name = "dev"
        base_image = "localhost/image"
        repo = "/srv/origin"
        command = ["work"]
        credentials = [{ name = "KEY", source = "PATH" }]
        timeout = "40s"

        [[profiles]]
        name = "checked"
        base_image = "localhost/image"
        repo = "/srv/origin"
        precheck = ["check"]
        command = ["work"]
        verify = ["test"]
        credentials = [{ name = "KEY", source = "PATH" }]
        timeout = "40s"
    "#;
    let host = Host {
        folder: "/etc/agentd".into(),
        home: "/home/me".into(),
        state_home: "/home/me/.local/state".into(),
        runtime_dir: "/run/user/1000".into(),
        real_path: |_| None,
        is_folder: |_| true,
    };
    Arc::new(Config::parse(text, &host).unwrap())
});

pub fn paused_runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub fn queued_run(script: Script) -> Entry {
    let profile = &CONFIG.profiles[usize::from(script != Script::Plain)];
    let request = RunRequest::default();
    let summary = summarize(&request, profile, Trigger::Manual, SessionId::nil(), now());
    Entry::queued(summary.unwrap())
}

pub async fn run_to_the_seal(world: &Arc<World>) {
    let daemons = async {
        while world.state().ledger.phase != Phase::Sealed {
            run_one_daemon(world).await;
            sleep(TIME_TO_RESTART).await;
        }
    };
    let finished = timeout(STUCK_AFTER, daemons).await;
    assert!(finished.is_ok(), "the session is stuck after {:?}", world.state().steps);
}

async fn run_one_daemon(world: &Arc<World>) {
    let live = Arc::new(Live::default());
    if world.state().was_stopped {
        live.request_stop(0);
    }
    world.state().live = Some(Arc::clone(&live));

    let died = world.daemon_died.notified();
    let entry = world.state().ledger.clone();
    let session = Session::new(ports(world), Arc::clone(&CONFIG), entry, live);
    tokio::select! {
        biased;
        () = died => {}
        _ = Driver::resume(session).run() => {}
    }
}

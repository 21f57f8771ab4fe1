//! The daemon's life: start-up, its tasks, and shutdown.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::{Config, ConfigFile};
use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use sd_notify::NotifyState;
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::assembly::{Daemon, assemble};
use crate::background::Tasks;
use crate::disk::Reserves;
use crate::engine_upkeep::not_ready;
use crate::instance::Instance;
use crate::notify::announce_outages;
use crate::queue::Queue;
use crate::{credentials, http, memory};

const MOST_DESCRIPTORS: u64 = 1 << 16;

pub async fn run(config: Config, file: ConfigFile) -> Result<()> {
    // Sessions of a root daemon must be able to read what it writes. The folders above are private.
    umask(Mode::from_bits_truncate(0o022));
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit.min(MOST_DESCRIPTORS), hard_limit)?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut quit = signal(SignalKind::quit())?;
    let hangup = signal(SignalKind::hangup())?;

    let reserves = Arc::new(Reserves::of(&config.daemon));
    reserves.make_room();
    let instance = Instance::acquire(&config.daemon)?;
    let daemon = assemble(config, file, Arc::clone(&reserves)).await?;
    if let Err(full) = reserves.check_room() {
        not_ready("runs are refused until there is room", full);
    }
    for problem in credentials::problems(&daemon.api.config.get()) {
        tracing::warn!(event = "config.credential_missing", "{problem}");
    }
    daemon.recovery.run().await?;
    let mut tasks = start_tasks(&daemon, instance.listen()?, hangup);
    announce_start(&daemon);

    let queue = &daemon.api.queue;
    let mut asked_to_end =
        async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let drain = async {
        // On this thread, which keeps the local time zone once it has read it. Another might first
        // try that when no file can be opened, and take the zone for UTC from then on.
        tokio::select! { () = daemon.scheduler.run() => {}, () = asked_to_end() => {} }
        let running = queue.begin_drain();
        tracing::info!(
            event = "daemon.draining",
            running,
            "refusing new runs; a second signal exits at once"
        );
        tokio::select! { () = wind_down(&daemon) => {}, () = asked_to_end() => {} }
    };
    let result = tokio::select! {
        () = drain => Ok(()),
        _ = quit.recv() => Ok(()),
        failure = tasks.first_failure() => Err(failure),
    };

    let left_running = queue.begin_drain();
    tracing::info!(event = "daemon.stopped", left_running, "exiting");
    instance.release();
    result.context("the daemon exits, and the next one adopts its sessions")
}

fn start_tasks(daemon: &Daemon, socket: UnixListener, hangup: Signal) -> Tasks {
    let api = &daemon.api;
    let mut tasks = Tasks::default();
    tasks.start("the socket", http::serve_socket(socket, api.clone()));
    if let Some(port) = &api.port {
        tasks.start("the port", http::serve_port(Arc::clone(port), api.clone()));
    }
    tasks.start("the trash", api.state.clone().keep_tidy());
    tasks.start("the disks", Arc::clone(&daemon.disk_watch).run(api.queue.running_count()));
    tasks.start("memory", memory::give_memory_back());
    tasks.start("retention", Arc::clone(&api.retention).run());
    tasks.start("the search index", Arc::clone(&api.search).keep_up());
    tasks.start("the engine", Arc::clone(&daemon.engine_upkeep).run());
    tasks.start("wakes", Arc::clone(&daemon.waker).run());
    tasks.start("the inbox", Arc::clone(&daemon.inbox_reader).run());
    tasks.start("forges", Arc::clone(&api.forges).run());
    tasks.start("notices", Arc::clone(&daemon.courier).run());
    tasks.start("pushes", Arc::clone(&api.publisher.pusher).run());
    tasks.start("outages", Arc::clone(&daemon.outages).run());
    tasks.start("runs behind outages", Arc::clone(&api.queue).follow_outages());
    let (notifier, outages) = (Arc::clone(&daemon.notifier), Arc::clone(&daemon.outages));
    tasks.start("notices of outages", announce_outages(notifier, outages));
    tasks.start("the watchdog", feed_watchdog(Arc::clone(&api.queue)));
    tasks.start("reloads", Arc::clone(&api.reloader).reload_on(hangup));
    tasks
}

fn announce_start(daemon: &Daemon) {
    let config = daemon.api.config.get();
    tracing::info!(
        event = "daemon.started",
        version = env!("CARGO_PKG_VERSION"),
        socket = %config.daemon.socket_path.display(),
        dashboard = daemon.api.port.as_ref().map(|port| port.site.url()),
        profiles = config.profiles.len(),
        "listening"
    );
    let _ = sd_notify::notify(&[NotifyState::Ready]);
}

/// Tells systemd that the runtime turns and that the queue is not locked up.
async fn feed_watchdog(queue: Arc<Queue>) {
    while let Some(limit) = sd_notify::watchdog_enabled() {
        queue.length();
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        sleep(limit / 3).await;
    }
}

/// Waits for the running sessions, and leaves nothing temporary behind.
async fn wind_down(daemon: &Daemon) {
    daemon.api.queue.drained().await;
    let _ = timeout(Duration::from_secs(2), daemon.api.live.feeds_closed()).await;
    let _ = timeout(Duration::from_secs(10), daemon.engine.shut_down()).await;
    let _ = timeout(Duration::from_secs(10), daemon.cache.close()).await;
    daemon.api.state.empty_trash().await;
}

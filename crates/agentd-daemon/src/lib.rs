//! The daemon: start-up, the parts that its tasks share, and shutdown.

mod api;
mod background;
mod credentials;
mod instance;
mod intake;
pub mod logging;
mod memory;
mod metrics;
mod notify;
mod operation;
mod presentation;
mod publisher;
mod retention;
mod routes;
mod run_request;
mod scheduler;
mod session;
mod space;
mod store;
mod supervisor;
mod web;

use std::sync::Arc;
use std::time::Duration;

use agentd_audit::{AuditRoot, Chain};
use agentd_config::{Config, ConfigFile, Protected};
use agentd_core::container::TRUST_FILE;
use agentd_core::summary::Summary;
use agentd_core::text::certificates_in;
use agentd_engine::podman::Podman;
use agentd_gateway::Gateway;
use agentd_git::Cache;
use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

pub use credentials::problems as credential_problems;
use instance::Instance;
use space::Reserves;
use store::ledger::Ledger;
use store::pauses::Pauses;
use store::state_dir::StateDir;
use supervisor::Board;

struct Daemon {
    /// A reload replaces it. A session keeps the one that it started with.
    config: watch::Sender<Arc<Config>>,
    file: ConfigFile,
    /// As at start-up, because the paths in use stay those even if a reload names others.
    protected: Protected,
    pauses: Pauses,
    /// Changes when the outbox has something new.
    mail: watch::Sender<()>,
    /// One decision on a publication at a time, so that none is made twice.
    deciding: tokio::sync::Mutex<()>,
    state: StateDir,
    audit: AuditRoot,
    reserves: Reserves,
    disk_watch: space::Watch,
    chain: Chain,
    ledger: Ledger,
    cache: Cache,
    podman: Podman,
    gateway: Arc<Gateway>,
    board: Board,
    metrics: metrics::Metrics,
    web: Option<Arc<web::Web>>,
    /// Runs enter one at a time, which keeps the queue in the ledger's order.
    intake: tokio::sync::Mutex<()>,
}

pub async fn run(config: Config, file: ConfigFile) -> Result<()> {
    // Sessions of a root daemon must be able to read what it writes. The folders above are private.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files.min(1 << 16), most_files)?;
    let [mut interrupt, mut terminate, mut quit, hangup] = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
        SignalKind::hangup(),
    ]
    .map(signal)
    .map(|signal| signal.expect("these signals can be handled"));

    let reserves = Reserves::of(&config.daemon);
    reserves.make_room();
    let instance = Instance::acquire(&config.daemon)?;
    let daemon = Arc::new(Daemon::open(config, file, reserves).await?);
    if let Err(full) = daemon.reserves.check_room() {
        not_ready("runs are refused until there is room", full);
    }
    for problem in credentials::problems(&daemon.config()) {
        tracing::warn!(event = "config.credential_missing", "{problem}");
    }
    daemon.recall_spending().await?;
    daemon.recover().await?;
    let mut tasks = daemon.start_tasks(instance.listen()?, hangup);
    let config = daemon.config();
    let socket = config.daemon.socket_path.display();
    tracing::info!(
        event = "daemon.started", version = env!("CARGO_PKG_VERSION"), %socket,
        dashboard = daemon.web.as_ref().map(|web| web.site.url()),
        profiles = config.profiles.len(), "listening"
    );
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let mut asked_to_end =
        async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let drain = async {
        // On this thread, which keeps the local time zone once it has read it. Another might first
        // try that when no file can be opened, and take the zone for UTC from then on.
        tokio::select! { () = scheduler::run(&daemon) => {}, () = asked_to_end() => {} }
        let running = daemon.board.begin_drain();
        tracing::info!(
            event = "daemon.draining",
            running,
            "refusing new runs; a second signal exits at once"
        );
        tokio::select! { () = daemon.wind_down() => {}, () = asked_to_end() => {} }
    };
    let result = tokio::select! {
        () = drain => Ok(()),
        _ = quit.recv() => Ok(()),
        failure = tasks.first_failure() => Err(failure),
    };
    tracing::info!(event = "daemon.stopped", left_running = daemon.board.begin_drain(), "exiting");
    instance.release();
    result.context("the daemon exits, and the next one adopts its sessions")
}

impl Daemon {
    async fn open(config: Config, file: ConfigFile, reserves: Reserves) -> Result<Self> {
        let state =
            StateDir::create(&config.daemon.state_dir).context("cannot set up the state folder")?;
        let web = match config.daemon.listen {
            Some(address) => Some(Arc::new(web::Web::open(address, &config.daemon, &state).await?)),
            None => None,
        };
        let audit = AuditRoot::at(config.daemon.audit_root.clone());
        let chain = Chain::open(&config.daemon.state_dir, audit.clone())?;
        let (podman, guest) = agentd_engine::podman::guest::for_daemon(&config, &state.guests())?;
        let gateway = Arc::new(Gateway::open(state.root())?);
        // Behind a proxy that ends TLS itself, tunnelled connections need its authority too.
        let chosen =
            std::env::var_os("SSL_CERT_FILE").and_then(|path| std::fs::read_to_string(path).ok());
        let trust =
            gateway.certificate().to_owned() + &certificates_in(&chosen.unwrap_or_default());
        agentd_host::file::replace(&guest.join(TRUST_FILE), trust.as_bytes())?;
        let ledger = Ledger::open(state.clone(), audit.clone())?;
        if ledger.states().is_empty() {
            state.discard_all_in(&state.guests(), |path| path != guest)?;
        }
        Ok(Self {
            protected: config.protected.clone(),
            pauses: Pauses::recall(state.paused()),
            disk_watch: Default::default(),
            mail: Default::default(),
            deciding: Default::default(),
            cache: Cache::open(state.cache())?,
            board: Board::default(),
            metrics: metrics::Metrics::new()?,
            web,
            intake: Default::default(),
            config: watch::Sender::new(Arc::new(config)),
            file,
            state,
            audit,
            reserves,
            chain,
            ledger,
            podman,
            gateway,
        })
    }

    fn start_tasks(self: &Arc<Self>, socket: UnixListener, hangup: Signal) -> background::Tasks {
        let daemon = || Arc::clone(self);
        let mut tasks = background::Tasks::default();
        tasks.start("the socket", api::serve(socket, routes::for_socket().with_state(daemon())));
        if let Some(web) = &self.web {
            let (guarded, hooks) = (routes::for_token_holders(), routes::for_forges());
            tasks.start("the port", web::serve(daemon(), Arc::clone(web), guarded, hooks));
        }
        tasks.start("the trash", self.state.clone().keep_tidy());
        tasks.start("the disks", space::run(daemon()));
        tasks.start("memory", crate::memory::give_memory_back());
        tasks.start("retention", retention::run(daemon()));
        tasks.start("warming up", daemon().warm_up());
        tasks.start("notices", notify::run(daemon()));
        tasks.start("interrupted pushes", daemon().finish_interrupted_pushes());
        tasks.start("the watchdog", daemon().feed_watchdog());
        tasks.start("reloads", daemon().reload_on(hangup));
        tasks
    }

    async fn reload_on(self: Arc<Self>, mut hangup: Signal) {
        while hangup.recv().await.is_some() {
            // It logs its own failure.
            let _ = self.reload();
        }
    }

    fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    /// Tells systemd that the runtime turns and that the board is not locked up.
    async fn feed_watchdog(self: Arc<Self>) {
        while let Some(limit) = sd_notify::watchdog_enabled() {
            self.board.queued();
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(limit / 3).await;
        }
    }

    /// Today's sealed sessions. The unfinished ones recall their own.
    async fn recall_spending(&self) -> Result<()> {
        for spent in self.ledger.spending(crate::now().utc().date_naive()).await? {
            self.gateway.note_spending(&spent.profile, spent.day, spent.usd);
        }
        Ok(())
    }

    /// Removes the containers that an earlier run left, and gets the images ready.
    async fn warm_up(self: Arc<Self>) {
        let is_wanted = |name: &str| {
            session::id_of_container(name).is_some_and(|id| self.board.live(id).is_some())
        };
        if let Err(error) = self.podman.remove_leftovers(is_wanted).await {
            return not_ready("runs fail until Podman works; see agentd doctor", error);
        }
        self.prepare_images().await;
    }

    async fn prepare_images(&self) {
        let (config, mut images) = (self.config(), std::collections::HashSet::new());
        for profile in config.profiles.iter().filter(|profile| images.insert(&profile.base_image)) {
            if self.board.is_draining() {
                return;
            }
            if let Err(error) =
                self.podman.prepare_image(&profile.base_image, &profile.name, drop).await
            {
                not_ready(&format!("the image of profile {} is not ready", profile.name), error);
            }
        }
    }

    /// Waits for the running sessions, and leaves nothing temporary behind.
    async fn wind_down(&self) {
        self.board.drained().await;
        let _ = tokio::time::timeout(Duration::from_secs(2), self.board.feeds_closed()).await;
        let _ = tokio::time::timeout(Duration::from_secs(10), self.podman.shut_down()).await;
        let _ = tokio::time::timeout(Duration::from_secs(10), self.cache.close()).await;
        self.state.empty_trash().await;
    }

    /// Fails unless the session's record is intact.
    async fn vouch_for(&self, summary: &Summary) -> Result<()> {
        let (state, audit, summary) = (self.state.clone(), self.audit.clone(), summary.clone());
        agentd_host::blocking(move || agentd_audit::vouch_for(state.root(), audit, &summary)).await
    }

    fn record_of(&self, summary: &Summary) -> agentd_audit::Record {
        self.audit.record(&summary.profile, summary.session_id)
    }
}

fn not_ready(what: &str, error: anyhow::Error) {
    tracing::warn!(event = "daemon.not_ready", cause = format!("{error:#}"), "{what}");
}

fn now() -> agentd_core::units::Timestamp {
    chrono::Utc::now().into()
}

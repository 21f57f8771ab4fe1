//! Makes the daemon's parts, and gives each what it uses.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use agentd_config::{Config, ConfigFile};
use agentd_core::container::TRUST_FILE;
use agentd_core::text::certificates_in;
use agentd_engine::podman::{Guest, Podman};
use agentd_engine::{Engine, Folders};
use agentd_gateway::Gateway;
use agentd_git::Cache;
use anyhow::{Context, Result};

use crate::config::CurrentConfig;
use crate::disk::{DiskWatch, Reserves, Retention};
use crate::engine_upkeep::EngineUpkeep;
use crate::forge_clients::ForgeClients;
use crate::forges::{ForgeParts, Forges};
use crate::http::{Api, Port};
use crate::live::{Family, LiveSessions, Presenter, TaskEvents};
use crate::metrics::Metrics;
use crate::notify::{Courier, Notifier};
use crate::outages::Outages;
use crate::publish::{Opener, Publisher, Pusher};
use crate::queue::{Intake, Queue, Recovery};
use crate::reload::Reloader;
use crate::session::Ports;
use crate::session::local::{
    LocalBookkeeper, LocalCapacity, LocalFactory, MountCheck, Sequels, Snapshots, Workspaces,
};
use crate::store::ledger::Ledger;
use crate::store::mail::MailStore;
use crate::store::mailboxes::Mailboxes;
use crate::store::pauses::Pauses;
use crate::store::records::Records;
use crate::store::requests::Requests;
use crate::store::search::Search;
use crate::store::state_dir::StateDir;
use crate::tasks::{Closer, FollowUps, TaskParts, Waker};
use crate::triggers::{Clerk, InboxReader, Scheduler, Webhooks};

/// The parts that the daemon starts and stops. No part is given this.
pub struct Daemon {
    /// The parts that requests reach.
    pub api: Api,
    pub recovery: Recovery,
    pub scheduler: Arc<Scheduler>,
    pub waker: Arc<Waker>,
    pub outages: Arc<Outages>,
    pub notifier: Arc<Notifier>,
    pub inbox_reader: Arc<InboxReader>,
    pub courier: Arc<Courier>,
    pub disk_watch: Arc<DiskWatch>,
    pub engine_upkeep: Arc<EngineUpkeep>,
    pub engine: Arc<dyn Engine>,
    pub cache: Arc<Cache>,
}

pub async fn assemble(first: Config, file: ConfigFile, reserves: Arc<Reserves>) -> Result<Daemon> {
    // What is stored.
    let state =
        StateDir::create(&first.daemon.state_dir).context("cannot set up the state folder")?;
    let port = Port::open(&first.daemon, &state).await?.map(Arc::new);
    let records = Arc::new(Records::open(&first.daemon)?);
    let ledger = Ledger::open(state.clone(), records.root.clone())?;
    let requests =
        Arc::new(Requests { state: state.clone(), records: records.clone(), turn: Arc::default() });
    let mailboxes = Arc::new(Mailboxes::at(state.mailboxes()));
    let search = Arc::new(Search::new(ledger.clone(), records.clone()));
    let mail = Arc::new(MailStore::new(&state));
    let pauses = Arc::new(Pauses::recall(state.paused()));
    let cache = Arc::new(Cache::open(state.cache())?);

    // Where sessions run.
    let gateway = Arc::new(Gateway::open(state.root())?);
    let guest = Guest::install(&state.guests())?;
    write_trust_file(&guest.folder, &gateway)?;
    if ledger.states().is_empty() && ledger.unreadable_unfinished().is_empty() {
        state.discard_all_in(&state.guests(), |path| path != guest.folder)?;
    }
    let folders = Folders::default();
    let podman = Arc::new(Podman::new(&first, guest, state.sessions(), folders.clone()));
    let engine: Arc<dyn Engine> = podman.clone();

    // What is known in memory.
    let mount_check = MountCheck { file: file.clone(), protected: first.protected.clone() };
    let config = CurrentConfig::new(first);
    let metrics = Arc::new(Metrics::new()?);
    let live = Arc::new(LiveSessions::default());
    let events = Arc::new(TaskEvents::default());
    let outages = Arc::new(Outages::recall(state.outages(), config.clone()));
    let presenter = Arc::new(Presenter {
        outages: outages.clone(),
        records: records.clone(),
        live: live.clone(),
        gateway: gateway.clone(),
    });

    // Effects on the outside.
    let notifier = Arc::new(Notifier {
        config: config.clone(),
        ledger: ledger.clone(),
        records: records.clone(),
        presenter: presenter.clone(),
        events: events.clone(),
        news: Default::default(),
    });
    let courier = Arc::new(Courier {
        config: config.clone(),
        ledger: ledger.clone(),
        mail: mail.clone(),
        news: notifier.news.subscribe(),
    });
    let clients = Arc::new(ForgeClients::default());
    let pusher = Arc::new(Pusher {
        state: state.clone(),
        config: config.clone(),
        ledger: ledger.clone(),
        records: records.clone(),
        cache: cache.clone(),
        notifier: notifier.clone(),
        outages: outages.clone(),
        opener: Opener {
            ledger: ledger.clone(),
            records: records.clone(),
            requests: requests.clone(),
            clients: clients.clone(),
        },
        delayed: Default::default(),
    });
    let publisher = Arc::new(Publisher {
        ledger: ledger.clone(),
        pusher,
        gateway: gateway.clone(),
        deciding: Default::default(),
    });

    // The disks.
    let disk_watch = Arc::new(DiskWatch {
        config: config.clone(),
        state: state.clone(),
        records: records.clone(),
        ledger: ledger.clone(),
        live: live.clone(),
        reserves: reserves.clone(),
        podman,
        gauges: Default::default(),
    });
    let retention = Arc::new(Retention {
        config: config.clone(),
        state: state.clone(),
        records: records.clone(),
        ledger: ledger.clone(),
        requests: requests.clone(),
        mailboxes: mailboxes.clone(),
        cache: cache.clone(),
        reserves: reserves.clone(),
    });

    // Sessions.
    let family = Arc::new(OnceLock::new());
    let snapshots = Arc::new(Snapshots {
        state: state.clone(),
        records: records.clone(),
        ledger: ledger.clone(),
    });
    let ports = Ports {
        engine: engine.clone(),
        bookkeeper: Arc::new(LocalBookkeeper {
            ledger: ledger.clone(),
            records: records.clone(),
            requests: requests.clone(),
            sequels: Sequels {
                config: config.clone(),
                records: records.clone(),
                requests: requests.clone(),
                mailboxes: mailboxes.clone(),
                live: live.clone(),
            },
            state: state.clone(),
            reserves: reserves.clone(),
            notifier: notifier.clone(),
            publisher: publisher.clone(),
            metrics: metrics.clone(),
        }),
        capacity: Arc::new(LocalCapacity {
            reserves: reserves.clone(),
            disk_watch: disk_watch.clone(),
            state: state.clone(),
            ledger: ledger.clone(),
            live: live.clone(),
        }),
        factory: Arc::new(LocalFactory {
            workspaces: Arc::new(Workspaces {
                state: state.clone(),
                records: records.clone(),
                ledger: ledger.clone(),
                cache: cache.clone(),
                folders,
                mount_check,
            }),
            config: config.clone(),
            gateway: gateway.clone(),
            notifier: notifier.clone(),
            metrics: metrics.clone(),
            presenter: presenter.clone(),
            mailboxes: mailboxes.clone(),
            outages: outages.clone(),
            family: family.clone(),
        }),
    };

    // The ways in.
    let queue = Arc::new(Queue {
        config: config.clone(),
        ledger: ledger.clone(),
        requests: requests.clone(),
        live: live.clone(),
        events: events.clone(),
        outages: outages.clone(),
        ports,
        lists: Default::default(),
        running_count: Default::default(),
    });
    let intake = Arc::new(Intake {
        config: config.clone(),
        ledger: ledger.clone(),
        records: records.clone(),
        requests: requests.clone(),
        reserves,
        queue: queue.clone(),
        metrics: metrics.clone(),
    });
    let tasks =
        TaskParts::assemble(&intake, &presenter, &notifier, &publisher, &mailboxes, &snapshots);
    family.get_or_init(|| tasks.children as Arc<dyn Family>);
    let forges = Arc::new(Forges::new(ForgeParts {
        state: state.clone(),
        pauses: pauses.clone(),
        cache: cache.clone(),
        clients,
        presenter: presenter.clone(),
        notifier: notifier.clone(),
        publisher: publisher.clone(),
        intake: intake.clone(),
        follow_ups: FollowUps { intake: intake.clone(), mailbox: tasks.mailbox.clone() },
        closer: Closer { intake: intake.clone(), stopper: tasks.stopper.clone() },
    }));
    let scheduler = Arc::new(Scheduler {
        config: config.clone(),
        ledger: ledger.clone(),
        pauses: pauses.clone(),
        cache: cache.clone(),
        queue: queue.clone(),
        intake: intake.clone(),
        forges: forges.clone(),
    });
    let webhooks = Arc::new(Webhooks::new(
        &state,
        ledger.clone(),
        pauses.clone(),
        intake.clone(),
        forges.clone(),
    ));
    let inbox_reader = Arc::new(InboxReader {
        config: config.clone(),
        store: mail,
        pauses: pauses.clone(),
        clerk: Clerk {
            config: config.clone(),
            ledger: ledger.clone(),
            pauses: pauses.clone(),
            intake: intake.clone(),
            mailbox: tasks.mailbox.clone(),
            pace: Default::default(),
        },
    });

    // Start-up and reloads.
    let recovery = Recovery {
        state: state.clone(),
        records: records.clone(),
        ledger: ledger.clone(),
        gateway: gateway.clone(),
        queue: queue.clone(),
    };
    let engine_upkeep = Arc::new(EngineUpkeep {
        ledger: ledger.clone(),
        engine: engine.clone(),
        config: config.clone(),
        live: live.clone(),
        queue: queue.clone(),
    });
    let reloader = Arc::new(Reloader {
        file,
        config: config.clone(),
        queue: queue.clone(),
        engine_upkeep: engine_upkeep.clone(),
    });

    let api = Api {
        config,
        state,
        ledger,
        records,
        pauses,
        live,
        presenter,
        gateway,
        publisher,
        retention,
        queue,
        intake,
        search,
        views: tasks.views,
        mailbox: tasks.mailbox,
        stopper: tasks.stopper,
        restarter: tasks.restarter,
        backlogs: tasks.backlogs,
        snapshots,
        webhooks,
        forges,
        reloader,
        metrics,
        port,
    };
    Ok(Daemon {
        api,
        recovery,
        scheduler,
        waker: tasks.waker,
        outages,
        notifier,
        inbox_reader,
        courier,
        disk_watch,
        engine_upkeep,
        engine,
        cache,
    })
}

/// Behind a proxy that ends TLS itself, tunnelled connections need its authority too.
fn write_trust_file(guest_folder: &Path, gateway: &Gateway) -> std::io::Result<()> {
    let chosen =
        std::env::var_os("SSL_CERT_FILE").and_then(|path| std::fs::read_to_string(path).ok());
    let trust = gateway.certificate().to_owned() + &certificates_in(&chosen.unwrap_or_default());
    agentd_host::file::replace(&guest_folder.join(TRUST_FILE), trust.as_bytes())
}

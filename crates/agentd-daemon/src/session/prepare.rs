//! Gets the record, the clone and the container ready, side by side.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::{Profile, Protected};
use agentd_core::container::{self, Image, Label, Mount, Plan};
use agentd_core::lifecycle::Event;
use agentd_core::names::GitRef;
use agentd_core::network::Mode;
use agentd_core::summary::Summary;
use agentd_engine::podman::is_crowded;
use agentd_git::{Checkout, Lease, Shortage, SpareOrder, Target};
use agentd_host::{blocking, tree};
use agentd_protocol::link::{SOCKET, ToInit};
use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::FusedFuture;
use futures_util::{FutureExt, TryFutureExt};
use humantime::format_duration;
use serde_json::json;
use tokio::sync::oneshot;

use super::link::Link;
use super::{Container, Session, lacked_space};
use crate::credentials;
use crate::session::job::job;

/// For everything together. Each remote step gives up much sooner if it makes no progress.
const TIME_LIMIT: Duration = Duration::from_secs(2 * 3600);
const INIT_TIME_LIMIT: Duration = Duration::from_secs(60);
/// One at each tick of the timer, which is a millisecond.
const EARLY_LOOKS: usize = 200;
const MOST_ATTEMPTS: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error("the image changed during the set-up")]
struct ImageChanged;

fn may_pass(error: &anyhow::Error) -> bool {
    error.is::<ImageChanged>()
        || error.is::<agentd_engine::podman::Restarted>()
        || is_crowded(error)
        || Shortage::of(error).is_some()
        || lacked_space(&format!("{error:#}"))
}

impl Session {
    pub(super) async fn prepare(&mut self) -> Event {
        let mut attempts = 0;
        loop {
            let error = match tokio::time::timeout(TIME_LIMIT, self.try_prepare()).await {
                Ok(Ok(())) => return Event::Prepared,
                Ok(Err(error)) => error,
                Err(_) => anyhow!("the set-up took more than {}", format_duration(TIME_LIMIT)),
            };
            if Shortage::of(&error) == Some(Shortage::Certain) {
                self.pause_after(&error).await;
                continue;
            }
            let lacks_room = is_crowded(&error) || self.daemon.reserves.check_room().is_err();
            // Failing now would fail the whole queue, one run after the other.
            if lacks_room && self.wait_for_others(&error).await {
                attempts = 0;
                continue;
            }
            attempts += 1;
            if attempts == MOST_ATTEMPTS || !(lacks_room || may_pass(&error)) {
                return Event::SetupFailed(format!("{error:#}"));
            }
        }
    }

    /// Says whether others hold the keyrings or the disk that the set-up lacked.
    async fn wait_for_others(&mut self, error: &anyhow::Error) -> bool {
        // It must not wait for what it holds itself. The next attempt reports a failure of this.
        let _ = self.start_afresh().await;
        self.daemon.state.empty_trash().await;
        let mut is_held = false;
        if is_crowded(error) {
            is_held = self.daemon.has_containers();
            self.pause_after(error).await;
        }
        while let Err(full) = self.daemon.reserves.check_room() {
            is_held = true;
            self.pause_after(&full).await;
        }
        is_held
    }

    async fn try_prepare(&mut self) -> Result<()> {
        let (daemon, config) = (Arc::clone(&self.daemon), Arc::clone(&self.config));
        self.start_afresh().await?;
        let profile =
            config.profile(self.entry.summary.profile.as_str()).map_err(anyhow::Error::msg)?;
        profile.apply_to(&mut self.entry.summary);
        self.open_record().await?;
        self.note("preparing", json!({ "trigger": self.entry.summary.trigger }));
        let summary = &self.entry.summary;
        let lease =
            daemon.cache.lease(&profile.name, credentials::remote(profile, &summary.repo_url)?)?;
        let workspace = self.folder.workspace();
        // Asking Podman takes milliseconds, so its last answer serves until the new one is in.
        let remembered = daemon.podman.remembered_image(&profile.base_image, &profile.name);
        let current = self.image(profile).boxed().shared();
        let image = async {
            daemon.podman.check_enforceable(&profile.limits.resources).await?;
            match remembered {
                Some(image) => Ok(image),
                None => current.clone().await.map_err(anyhow::Error::msg),
            }
        };
        let (credentials, image, ()) = tokio::try_join!(
            credentials::read_all(profile, &config.folder),
            image,
            lease.claim(&workspace)
        )?;

        let owner = agentd_engine::podman::owner_of_files()?;
        let plan = self.plan(profile, image.clone())?;
        agentd_engine::podman::open_mounts(&plan).await?;
        let methodology = plan
            .mounts
            .iter()
            .find(|mount| mount.target.as_os_str() == container::METHODOLOGY)
            .map(|mount| mount.source.clone());
        if let Some((uid, gid)) = owner {
            tree::chown(&self.folder.link(), uid, gid)?;
        }
        let (brokered, credentials): (Vec<_>, Vec<_>) = credentials
            .into_iter()
            .partition(|secret| profile.network.brokered.contains_key(&secret.name));
        if let Some(secret) =
            brokered.iter().find(|secret| secret.value.expose().trim().contains(char::is_control))
        {
            bail!(
                "the credential {} has several lines, so it cannot go into a header; write \
                 hosts = [] to give it to the session",
                secret.name
            );
        }
        let passage = self.open_passage();
        passage.keys.entrust(brokered);
        let launched = self.launch(plan.clone());
        let connected = async {
            let link = self.link(launched).await?;
            agentd_engine::podman::finish_mounts(&plan, link.pid()).await?;
            self.connect(&passage, &credentials).await.map(|()| link)
        };
        let digest = async {
            let digest = blocking(move || {
                methodology.as_deref().map(agentd_audit::methodology_digest).transpose()
            });
            digest.await.context("cannot read the methodology")
        };
        let checked_out = async {
            // The container takes longest, so its request goes out first.
            tokio::time::sleep(Duration::from_millis(1)).await;
            let checked_out = self.check_out(lease, owner).await?;
            let _ = current.clone().await;
            Ok(checked_out)
        };
        let mut checked_out = Box::pin(checked_out.fuse());
        let mut ready = tokio::try_join!(&mut checked_out, connected, digest);
        if current.clone().await.map_err(anyhow::Error::msg)? != image {
            ready = Err(ImageChanged.into());
        }
        // Its threads would go on writing into the folders of the next attempt.
        if ready.as_ref().is_err_and(may_pass) && !checked_out.is_terminated() {
            let _ = (&mut checked_out).await;
        }
        drop(checked_out);
        let ((target, spare_order), mut link, methodology_digest) = ready?;
        self.spare_order = Some(spare_order);

        let summary = &mut self.entry.summary;
        (summary.commit, summary.branch) = (target.commit, target.branch);
        (summary.image_digest, summary.methodology_digest) =
            (Some(image.digest.clone()), methodology_digest);
        link.send(ToInit::SetUp(Box::new(job(summary, profile, image, credentials.clone()))));
        link.flush().await.context("cannot reach the container's init")?;
        self.record.update(summary).context("cannot write the record")?;
        self.is_set_up = true;
        (self.link, self.credentials, self.is_connected) = (Some(link), Some(credentials), true);
        Ok(())
    }

    /// An earlier daemon may have got part of the way. Nothing of the session has run.
    async fn start_afresh(&mut self) -> Result<()> {
        let is_second_try =
            !matches!(self.container, Container::Absent) || self.folder.link().exists();
        self.remove_container().await?;
        self.disconnect().await;
        (self.passage, self.entry.summary.image_digest) = (None, None);
        if is_second_try {
            self.daemon.state.discard(&self.folder.work())?;
            self.daemon.state.discard(&self.folder.link())?;
            if self.record.is_open() {
                let runa = self.record.runa();
                self.write(move || tree::remove(&runa).and_then(|()| fs::create_dir(runa))).await?;
            }
        }
        fs::create_dir_all(self.folder.link()).context("cannot write to the state folder")
    }

    fn image(&self, profile: &Profile) -> impl Future<Output = Result<Image, String>> + use<> {
        let (daemon, live) = (Arc::clone(&self.daemon), Arc::clone(&self.live));
        let (image, user) = (profile.base_image.clone(), profile.name.clone());
        let preparing = async move {
            daemon.podman.prepare_image(&image, &user, |progress| live.report(progress)).await
        };
        // A task of its own, so that a stop leaves no probe container behind.
        async { tokio::spawn(preparing).await? }.map_err(|error| format!("{error:#}"))
    }

    fn plan(&self, profile: &Profile, image: Image) -> Result<Plan> {
        let name = &profile.name;
        let own =
            |source, target, read_only| Mount { source, target, read_only, label: Label::Private };
        let filling =
            |source, target| Mount { source, target, read_only: false, label: Label::Filling };
        let mut mounts = vec![
            filling(self.folder.workspace().repo(), container::repo(name)),
            filling(self.record.runa(), container::runa(name)),
            own(self.record.input(), container::INPUT.into(), true),
            own(self.folder.link(), container::LINK.into(), false),
        ];
        let methodology = profile.methodology_dir.clone().map(|source| Mount {
            source,
            target: container::METHODOLOGY.into(),
            read_only: true,
            label: Label::Shared,
        });
        for mount in methodology.into_iter().chain(profile.mounts.clone()) {
            // Again now, because a link may have been changed since the config was read.
            let check =
                |protected: &Protected| protected.check(&mount.source, &self.daemon.file.host());
            let checked = check(&self.daemon.protected).and_then(|_| check(&self.config.protected));
            let source = checked
                .map_err(|problem| anyhow!("cannot mount {}: {problem}", mount.source.display()))?;
            mounts.push(Mount { source, ..mount });
        }
        Ok(Plan {
            name: self.container_name(),
            image,
            mounts,
            resources: profile.limits.resources,
            has_own_network: profile.network.mode == Mode::Direct,
        })
    }

    fn launch(&mut self, plan: Plan) -> oneshot::Receiver<Result<()>> {
        let (daemon, (done, launched)) = (Arc::clone(&self.daemon), oneshot::channel());
        self.container = Container::Launching(tokio::spawn(async move {
            let _ = done.send(daemon.podman.launch(&plan).await);
        }));
        launched
    }

    async fn link(&self, launched: oneshot::Receiver<Result<()>>) -> Result<Link> {
        // Init listens a few milliseconds before Podman says that it has started.
        let socket = self.folder.link().join(SOCKET);
        let listens = async {
            for _ in 0..EARLY_LOOKS {
                tokio::time::sleep(Duration::from_micros(1)).await;
                if socket.exists() {
                    return true;
                }
            }
            false
        };
        tokio::select! { launched = launched => launched??, true = listens => {} }
        let died = async {
            let started = tokio::time::Instant::now();
            while started.elapsed() < INIT_TIME_LIMIT {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if let Ok(Some(fate)) = self.daemon.podman.fate(&self.container_name()).await {
                    return fate;
                }
            }
            "it did not answer".to_owned()
        };
        tokio::select! {
            link = Link::establish(&self.folder) => link.context("cannot reach the container's init"),
            fate = died => bail!("init did not start: {fate}; check that the state folder is not mounted noexec"),
        }
    }

    async fn check_out(
        &self,
        lease: Lease,
        owner: Option<(u32, u32)>,
    ) -> Result<(Target, SpareOrder)> {
        let (summary, workspace) = (&self.entry.summary, self.folder.workspace());
        let parent = self.parent().await?;
        if let Some(parent) = &parent {
            self.daemon.vouch_for(parent).await?;
            if let Some(kept) =
                parent.result.as_ref().and_then(|it| it.changes.kept_checkout.as_ref())
            {
                self.live.report(format!(
                    "warning: resuming without the work that is only in {}",
                    kept.path
                ));
            }
        }
        // The saved work needs the commit that it was made on. Without any, the newest serves
        // better.
        let saved = parent
            .as_ref()
            .and_then(|parent| Some((parent, &parent.result.as_ref()?.changes.refs)))
            .filter(|(_, refs)| !refs.is_empty());
        let pinned: Option<GitRef> =
            saved.and_then(|(parent, _)| parent.commit.as_ref()?.parse().ok());
        let branch = saved.and_then(|(parent, _)| parent.branch.as_deref());
        if !lease.is_warm() {
            self.live.report(format!("cloning {}", summary.repo_url));
        }
        let wanted = pinned.as_ref().or(summary.git_ref.as_ref());
        let submodules = self.profile()?.submodules;
        let checkout = Checkout { wanted, branch, owner, submodules };
        let checked_out = lease.check_out(&workspace, checkout).await?;
        if let Some((parent, refs)) = saved {
            workspace
                .restore(&self.daemon.record_of(parent).bundle(), refs, owner)
                .await
                .context("cannot restore the parent's work")?;
        }
        let (inherited, runa) =
            (parent.map(|parent| self.daemon.record_of(&parent).runa()), self.record.runa());
        let filled = self.write(move || {
            inherited.map(|inherited| tree::copy_into(&inherited, &runa)).transpose()?;
            owner.map(|(uid, gid)| tree::chown(&runa, uid, gid)).transpose()
        });
        filled.await.context("cannot set up runa/")?;
        Ok(checked_out)
    }

    /// The session whose work this one carries on.
    async fn parent(&self) -> Result<Option<Summary>> {
        let holder = self.daemon.ledger.lineage(self.entry.summary.parent).await?.pop();
        let gone = |id| format!("the record of the parent, {id}, is gone");
        holder.map(|(id, summary)| summary.with_context(|| gone(id))).transpose()
    }
}

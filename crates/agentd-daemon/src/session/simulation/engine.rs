//! An engine in memory. Like one on another machine, it shares no files with the daemon.

use std::sync::Arc;

use agentd_core::container::{Image, User};
use agentd_core::names::{ImageName, ProfileName, SessionId};
use agentd_core::network::Relays;
use agentd_core::secret::NamedSecret;
use agentd_engine::{Container, Engine, Error, Finish, Incoming, Link, Plan, Progress, Result};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};

use super::init;
use super::job::SimulatedJob;
use super::world::{self, State, World};

#[derive(Clone)]
pub struct MemoryEngine(pub Arc<World>);

impl MemoryEngine {
    async fn step<T>(&self, name: &'static str, effect: impl FnOnce(&mut State) -> T) -> Result<T> {
        self.0.slow_step(name, effect).await.map_err(Error::Transient)
    }
}

const GONE: Error = Error::Gone { fate: None };

#[async_trait]
impl Engine for MemoryEngine {
    async fn prepare_image(&self, _: &ImageName, user: &ProfileName, _: Progress) -> Result<Image> {
        let user = User { name: user.clone(), uid: 1000, gid: 1000 };
        let image = Image { id: "id".into(), digest: "digest".into(), env: [].into(), user };
        self.step("prepare the image", |_| image).await
    }

    fn container(&self, _: SessionId) -> Box<dyn Container> {
        Box::new(self.clone())
    }

    async fn list(&self) -> Result<Vec<SessionId>> {
        let state = self.0.state();
        Ok(state.container.iter().map(|_| state.ledger.summary.session_id).collect())
    }
}

#[async_trait]
impl Container for MemoryEngine {
    async fn ensure(&mut self, _: Plan, _: Progress) -> Result<()> {
        let ensure = |state: &mut State| {
            state.container.get_or_insert_with(world::Container::default);
        };
        self.step("ensure", ensure).await
    }

    async fn attach(&mut self) -> Result<Link> {
        let new_link = |state: &mut State| {
            let container = state.container.as_mut()?;
            container.links += 1;
            Some(container.links)
        };
        let number = self.step("attach", new_link).await?.ok_or(GONE)?;
        let (ours, inits) = tokio::io::duplex(64 << 10);
        tokio::spawn(init::serve(Arc::clone(&self.0), number, inits));
        Ok(Link::open(Box::new(ours)).await?)
    }

    async fn listen(&mut self, _: Option<Relays>) -> Result<Incoming> {
        self.step("listen", |state| state.container.as_ref().map(drop)).await?.ok_or(GONE)?;
        Ok(Incoming {
            talk: stream::empty().boxed(),
            lookups: stream::empty().boxed(),
            connections: stream::empty().boxed(),
        })
    }

    async fn deliver(&mut self) -> Result<()> {
        let deliver = |state: &mut State| {
            state.container.as_mut()?.clone = state.clone.clone();
            Some(())
        };
        self.step("deliver", deliver).await?.ok_or(GONE)
    }

    async fn credentials(&mut self) -> Option<Vec<NamedSecret>> {
        let ask = |state: &mut State| {
            Some(state.container.as_ref()?.credentials.clone().unwrap_or_default())
        };
        self.step("ask for the credentials", ask).await.ok()?
    }

    async fn retrieve(&mut self, _: Finish<'_>) -> Result<()> {
        let retrieve = |state: &mut State| {
            if let Some(container) = &mut state.container {
                container.job.iter_mut().for_each(SimulatedJob::stop);
                state.clone = container.clone.clone().or(state.clone.take());
            }
        };
        self.step("retrieve", retrieve).await
    }

    async fn remove(&mut self) -> Result<()> {
        self.step("remove", |state| state.container = None).await
    }
}

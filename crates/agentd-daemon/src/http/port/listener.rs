//! The port, with what its requests are checked against.

use agentd_config::DaemonConfig;
use agentd_core::web::Site;
use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::token::Token;
use crate::store::state_dir::StateDir;

const MOST_LARGE_BODIES: usize = 2;

pub struct Port {
    pub listener: TcpListener,
    pub site: Site,
    pub token: Token,
    /// A webhook's body must be read before its signature can be checked. Large ones take turns.
    pub large_bodies: Semaphore,
}

impl Port {
    /// `None` if the config asks for none.
    pub async fn open(config: &DaemonConfig, state: &StateDir) -> Result<Option<Self>> {
        let Some(address) = config.listen else { return Ok(None) };
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen at {address}; choose another listen"))?;
        Ok(Some(Self {
            site: Site {
                listens_at: listener.local_addr()?,
                public_url: config.public_url.clone(),
            },
            token: Token::open(state.web_token()).context("cannot keep the dashboard's token")?,
            large_bodies: Semaphore::new(MOST_LARGE_BODIES),
            listener,
        }))
    }
}

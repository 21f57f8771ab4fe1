//! Chooses the adapter for a repository.

use std::sync::Arc;

use agentd_core::forge::{Kind, Location};
use agentd_core::secret::Secret;

use crate::error::Result;
use crate::forge::Forge;
use crate::gitea::Gitea;
use crate::github::GitHub;
use crate::gitlab::GitLab;
use crate::http::Client;

/// It does no I/O. Keep the result: it holds connections, and remembers what spares requests.
pub fn connect(location: &Location, token: &Secret) -> Result<Arc<dyn Forge>> {
    let client = Client::new(location, token)?;
    Ok(match location.kind {
        Kind::GitHub => Arc::new(GitHub::new(client, token)),
        Kind::Gitea => Arc::new(Gitea::new(client)),
        Kind::GitLab => Arc::new(GitLab::new(client)),
    })
}

//! The values to mask in what a session has left.

use agentd_core::secret::NamedSecret;
use agentd_core::summary::Masking;

use super::context::Session;
use super::ports::{Network, Secrets};
use crate::credentials;

/// `held` are the values that the session was given, if anyone still knows them.
pub async fn to_mask(
    session: &Session,
    held: Option<&[NamedSecret]>,
    network: Option<&dyn Network>,
) -> Secrets {
    let (mut values, masking) = match held {
        Some(known) => (known.to_vec(), Masking::Complete),
        None => (current_values(session).await, Masking::Incomplete),
    };
    values.extend(withheld(session, network).await);
    Secrets { values, masking }
}

async fn current_values(session: &Session) -> Vec<NamedSecret> {
    let mut values = Vec::new();
    for credential in session.profile().iter().flat_map(|profile| &profile.credentials) {
        values.extend(credentials::read(credential, &session.config.folder).await);
    }
    values
}

/// The session was never given these, but a mount could have shown it one.
async fn withheld(session: &Session, network: Option<&dyn Network>) -> Vec<NamedSecret> {
    let mut values = network.map(Network::brokered).unwrap_or_default();
    let summary = session.summary();
    let Some(profile) = session.profile() else { return values };
    if !summary.was_prepared() {
        return values;
    }

    for credential in &profile.credentials {
        let is_known = values.iter().any(|known| known.name == credential.name);
        if !credential.hosts.is_empty() && !is_known {
            values.extend(credentials::read(credential, &session.config.folder).await);
        }
    }
    values.extend(credentials::repo_token(profile, &summary.repo_url));
    values
}

//! Every name that the session sends passes through here first. One that holds a credential is
//! replaced, so that no resolver, record or notice ever sees it.

use std::sync::Arc;

use agentd_core::network::{Access, Host, Target};

use crate::keys::Keys;

#[derive(Clone)]
pub struct HostMasker {
    pub access: Arc<Access>,
    pub keys: Arc<Keys>,
}

impl HostMasker {
    pub fn host(&self, host: Host) -> Host {
        if host.is_loopback() || self.access.mentions(&host) {
            return host;
        }

        match self.keys.masker().credential_in_host(host.as_str()) {
            Some(credential) => Host::masked(credential),
            None => host,
        }
    }

    pub fn target(&self, Target { host, port }: Target) -> Target {
        Target { host: self.host(host), port }
    }
}

//! TLS towards the real servers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentd_core::network::Host;
use anyhow::Result;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::stream::Stream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// What a server is offered.
#[derive(Clone, Copy)]
pub enum HttpVersions {
    Any,
    /// An upgrade needs this.
    Http1Only,
}

/// Trusts the machine's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. It blocks.
pub fn tls_client_config() -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

#[derive(Default)]
pub struct TlsClient {
    /// Reading the machine's certificates takes a while, and many daemons never need them.
    connectors: OnceLock<Connectors>,
}

impl TlsClient {
    /// Has the machine's certificates read before the first call needs them.
    pub fn load_in_background(self: Arc<Self>) {
        tokio::task::spawn_blocking(move || {
            self.connectors.get_or_init(Connectors::load);
        });
    }

    pub async fn connect<S: Stream>(
        &self,
        stream: S,
        host: &Host,
        versions: HttpVersions,
    ) -> Result<TlsStream<S>> {
        let connectors = self.connectors.get_or_init(Connectors::load);
        let connector = match versions {
            HttpVersions::Any => &connectors.any_version,
            HttpVersions::Http1Only => &connectors.http1_only,
        };

        let name = ServerName::try_from(host.bare().to_owned())?;
        Ok(tokio::time::timeout(HANDSHAKE_TIMEOUT, connector.connect(name, stream)).await??)
    }
}

struct Connectors {
    any_version: TlsConnector,
    http1_only: TlsConnector,
}

impl Connectors {
    fn load() -> Self {
        let config = tls_client_config();
        let offering = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Self { any_version: offering(&["h2", "http/1.1"]), http1_only: offering(&["http/1.1"]) }
    }
}

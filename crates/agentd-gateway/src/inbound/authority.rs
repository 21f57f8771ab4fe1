//! The certificate authority with which the gateway ends a session's TLS.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use agentd_core::network::Host;
use agentd_host::file;
use anyhow::{Context, Result};
use chrono::{Datelike, Days, NaiveDate, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

const KEY_FILE: &str = "gateway-key";
const MAX_CACHED: usize = 1000;

pub struct Authority {
    pub certificate: String,
    issuer: Issuer<'static, KeyPair>,
    /// By day of issue too, so that none is used until it expires.
    issued: Mutex<HashMap<(Host, NaiveDate), Arc<ServerConfig>>>,
}

impl Authority {
    /// The key outlives the daemon, because running sessions go on trusting it.
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(KEY_FILE);
        if !path.exists() {
            file::replace_durably(&path, 0o600, KeyPair::generate()?.serialize_pem().as_bytes())?;
        }
        let key = KeyPair::from_pem(&fs::read_to_string(&path)?).with_context(|| {
            format!("{} is damaged; delete it, and a new one is made", path.display())
        })?;

        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "agentd gateway");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            issuer: Issuer::new(params, key),
            issued: Mutex::default(),
        })
    }

    /// What a server needs to pass for `host`.
    pub fn server_for(&self, host: &Host) -> Result<Arc<ServerConfig>> {
        let today = Utc::now().date_naive();
        let cache_key = (host.clone(), today);
        let mut issued = self.issued.lock().unwrap();
        if let Some(config) = issued.get(&cache_key) {
            return Ok(config.clone());
        }

        let config = Arc::new(self.issue(host, today)?);
        if issued.len() >= MAX_CACHED {
            issued.clear();
        }
        issued.insert(cache_key, config.clone());
        Ok(config)
    }

    fn issue(&self, host: &Host, today: NaiveDate) -> Result<ServerConfig> {
        let date =
            |day: NaiveDate| rcgen::date_time_ymd(day.year(), day.month() as u8, day.day() as u8);
        let mut params = CertificateParams::new([host.bare().to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "agentd gateway host");
        params.not_before = date(today - Days::new(1));
        params.not_after = date(today + Days::new(7));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checking wants it.
        params.use_authority_key_identifier_extension = true;

        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;

        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }
}

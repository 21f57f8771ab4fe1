//! The two places where Chromium looks for authorities: NSS's database in the home, and policies.

use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rusqlite::{Connection, params};
use sha1::{Digest, Sha1};

/// In the home. Every version uses the first if it exists.
pub const DATABASES: [&str; 2] = [".pki/nssdb/cert9.db", ".local/share/pki/nssdb/cert9.db"];

pub const POLICIES: [&str; 3] = [
    "/etc/chromium/policies/managed/agentd.json",
    "/etc/opt/chrome/policies/managed/agentd.json",
    "/etc/opt/chrome_for_testing/policies/managed/agentd.json",
];

/// A row is a PKCS #11 object, and a column is named after an attribute's number. NSS adds the
/// columns that it misses.
const CREATE: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE nssPublic (
        id PRIMARY KEY,
        a0,                  -- class
        a1 DEFAULT x'01',    -- is stored
        a2 DEFAULT x'00',    -- is private
        a3,                  -- label
        a11,                 -- the certificate
        a80,                 -- its type
        a81,                 -- issuer
        a82,                 -- serial number
        a101,                -- subject
        ace536358,           -- trust for servers
        ace5363b4            -- the certificate's SHA-1
    )";

/// Of the class of certificates, and the type X.509.
const ADD_CERTIFICATE: &str = "
    INSERT INTO nssPublic (id, a0, a80, a81, a82, a101, a3, a11)
    VALUES (?, x'00000001', x'00000000', ?, ?, ?, ?, ?)";

/// Of the class of trust, and trusted as an authority.
const ADD_TRUST: &str = "
    INSERT INTO nssPublic (id, a0, ace536358, a81, a82, ace5363b4)
    VALUES (?, x'ce534353', x'ce534352', ?, ?, ?)";

pub fn policy(certificates: &[Vec<u8>]) -> String {
    let encoded: Vec<String> = certificates.iter().map(|der| STANDARD.encode(der)).collect();
    serde_json::json!({ "CACertificates": encoded }).to_string()
}

pub fn create_database(path: &Path, certificates: &[Vec<u8>]) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let database = Connection::open(path)?;
    database.execute_batch(CREATE)?;

    for (certificate, number) in certificates.iter().zip(1u32..) {
        let Ok(Names { serial, issuer, subject }) = Names::of(certificate) else { continue };
        let label = format!("agentd {number}").into_bytes();
        let digest = Sha1::digest(certificate).to_vec();
        database.prepare_cached(ADD_CERTIFICATE)?.execute(params![
            2 * number,
            issuer,
            serial,
            subject,
            label,
            certificate
        ])?;
        database.prepare_cached(ADD_TRUST)?.execute(params![
            2 * number + 1,
            issuer,
            serial,
            digest
        ])?;
    }
    Ok(database.execute_batch("COMMIT")?)
}

/// The fields by which NSS finds a certificate, each as DER.
struct Names {
    serial: Vec<u8>,
    issuer: Vec<u8>,
    subject: Vec<u8>,
}

impl Names {
    fn of(certificate: &[u8]) -> Result<Self> {
        let items = |der: &[u8]| {
            yasna::parse_der(der, |sequence| sequence.collect_sequence_of(|item| item.read_der()))
        };
        let signed = items(certificate)?.into_iter().next().unwrap_or_default();
        match &items(&signed)?[..] {
            [_version, serial, _algorithm, issuer, _validity, subject, _key, ..] => Ok(Self {
                serial: serial.clone(),
                issuer: issuer.clone(),
                subject: subject.clone(),
            }),
            _ => anyhow::bail!("the certificate lacks a field"),
        }
    }
}

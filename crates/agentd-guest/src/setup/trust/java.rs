//! A trust store in the JKS format, which every Java reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};

const MAGIC: u32 = 0xfeed_feed;
const VERSION: u32 = 2;
const TRUSTED_CERTIFICATE: u32 = 2;
/// That of Java's own store, for tools that insist on giving one.
const PASSWORD: &str = "changeit";
/// The format puts these words between the password and the content.
const SALT: &str = "Mighty Aphrodite";

/// Where Debian and Fedora keep the store that all their Javas share.
const SYSTEM_STORES: [&str; 2] = ["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"];

/// It takes the place of Java's own store, so it also holds what that does.
pub fn trust_store(certificates: Vec<Vec<u8>>, env: &BTreeMap<String, String>) -> Vec<u8> {
    let own = own_store(env).unwrap_or_default();
    let all = certificates.iter().map(Vec::as_slice).chain(certificates_inside(&own));
    encode(&all.collect())
}

fn own_store(env: &BTreeMap<String, String>) -> Option<Vec<u8>> {
    let on_path =
        env.get("PATH").into_iter().flat_map(std::env::split_paths).filter_map(|folder| {
            let program = folder.join("java").canonicalize().ok()?;
            program.ancestors().nth(2).map(Path::to_owned)
        });
    let homes = env.get("JAVA_HOME").map(PathBuf::from).into_iter().chain(on_path);
    let stores = homes
        .flat_map(|home| ["lib", "jre/lib"].map(|lib| home.join(lib).join("security/cacerts")));
    stores.chain(SYSTEM_STORES.map(PathBuf::from)).find_map(|store| fs::read(store).ok())
}

/// Java's own store is JKS, or PKCS #12 without a password. Both hold each certificate as plain
/// DER, which starts with two sequences and their lengths, and then the version.
fn certificates_inside(store: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..store.len()).filter_map(|start| match store[start..] {
        [0x30, 0x82, high, low, 0x30, 0x82, _, _, 0xa0, 3, 2, 1, 2, ..] => {
            store[start..].get(..4 + usize::from(u16::from_be_bytes([high, low])))
        }
        _ => None,
    })
}

fn encode(certificates: &BTreeSet<&[u8]>) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (number, certificate) in certificates.iter().enumerate() {
        let created = 0u64;
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("authority-{number}")));
        store.extend(created.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(*certificate);
    }

    let password: Vec<u8> = PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = Sha1::new().chain_update(password).chain_update(SALT).chain_update(&store);
    store.extend(checksum.finalize());
    store
}

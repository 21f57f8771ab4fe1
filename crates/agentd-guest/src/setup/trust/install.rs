//! Writes the bundle and the stores.

use std::fs;
use std::path::Path;

use agentd_core::container::{self, CA_BUNDLE, GUEST, JAVA_TRUST_STORE, TRUST_FILE};
use agentd_protocol::link::Job;
use anyhow::{Context, Result};

use super::{chromium, java};
use crate::setup::files::edit;
use crate::setup::mounts::is_in_a_mount;

/// `places` are where the image may have its own authorities.
pub fn install(job: &Job, places: &[String]) -> Result<()> {
    let ours = fs::read_to_string(Path::new(GUEST).join(TRUST_FILE))?;
    let of_image = places.iter().find_map(|place| fs::read_to_string(place).ok());
    let bundle = format!("{ours}\n{}", of_image.unwrap_or_default());
    edit(CA_BUNDLE, 0o644, |_| bundle.clone())?;

    if job.has_brokered_hosts {
        fs::write(JAVA_TRUST_STORE, java::trust_store(certificates_in(&bundle), &job.env))
            .with_context(|| format!("cannot write {JAVA_TRUST_STORE}"))?;
        trust_in_chromium(&container::home(&job.user.name), &certificates_in(&ours))?;
    }
    Ok(())
}

/// Every build reads the home's database, but a headless shell reads no policy. So the policy only
/// serves where the database is not ours to write.
fn trust_in_chromium(home: &Path, certificates: &[Vec<u8>]) -> Result<()> {
    let databases = chromium::DATABASES.map(|database| home.join(database));
    let is_taken = databases.iter().any(|database| database.exists() || is_in_a_mount(database));
    if !is_taken && chromium::create_database(&databases[0], certificates).is_ok() {
        return Ok(());
    }

    for path in chromium::POLICIES {
        edit(path, 0o644, |_| chromium::policy(certificates))?;
    }
    Ok(())
}

/// The DER of each certificate that can be read.
fn certificates_in(text: &str) -> Vec<Vec<u8>> {
    let blocks = text.split_inclusive("-----END CERTIFICATE-----");
    let blocks = blocks.flat_map(|block| pem::parse_many(block).unwrap_or_default());
    blocks.filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect()
}

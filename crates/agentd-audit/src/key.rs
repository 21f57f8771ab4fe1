//! The Ed25519 key that signs seals, in OpenSSH's formats.

use std::fs;
use std::path::Path;

use agentd_host::file;
use anyhow::{Context, Result, anyhow};
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey, SshSig};

const FILE: &str = "signing-key";
const NAMESPACE: &str = "agentd";
const FINGERPRINT_NAMESPACE: &str = "agentd-fingerprint";

pub struct Key(PrivateKey);

impl Key {
    pub fn load(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE);
        let text = file::optional(fs::read(&path))?.with_context(|| {
            format!(
                "there is no signing key at {}; the daemon makes one when it first starts",
                path.display()
            )
        })?;
        let key = PrivateKey::from_openssh(text);
        key.map(Self).with_context(|| {
            format!("the signing key {} is damaged; restore it from a backup", path.display())
        })
    }

    pub(crate) fn load_or_create(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE);
        if !path.exists() {
            let mut seed = [0; 32];
            getrandom::fill(&mut seed)
                .map_err(|error| anyhow!("no randomness for a key: {error}"))?;
            let key = PrivateKey::new(Ed25519Keypair::from_seed(&seed).into(), "agentd")?;
            file::replace_durably(&path, 0o600, key.to_openssh(LineEnding::LF)?.as_bytes())?;
        }
        Self::load(state_dir)
    }

    /// As in `authorized_keys`.
    pub fn public_line(&self) -> Result<String> {
        Ok(self.0.public_key().to_openssh()?)
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<String> {
        Ok(self.0.sign(NAMESPACE, HashAlg::Sha512, message)?.to_pem(LineEnding::LF)?)
    }

    /// Ed25519 signs deterministically, and only this key can. So nobody else can test a guess.
    pub(crate) fn fingerprint(&self, value: &[u8]) -> Result<String> {
        let signature = self.0.sign(FINGERPRINT_NAMESPACE, HashAlg::Sha512, value)?;
        Ok(hex::encode(&Sha256::digest(signature.signature_bytes())[..16]))
    }

    /// Whether `signature` is well formed, and names a key other than this one.
    pub(crate) fn is_foreign(&self, signature: &[u8]) -> bool {
        SshSig::from_pem(signature)
            .is_ok_and(|signature| signature.public_key() != self.0.public_key().key_data())
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        SshSig::from_pem(signature).is_ok_and(|signature| {
            self.0.public_key().verify(NAMESPACE, message, &signature).is_ok()
        })
    }
}

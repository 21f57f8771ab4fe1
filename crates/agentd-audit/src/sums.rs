//! `SHA256SUMS` and `LINKS`: one line for each file and each link.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentd_host::file;
use sha2::{Digest, Sha256};

const DIGEST_DIGITS: usize = 64;

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn file_digest(path: &Path) -> io::Result<String> {
    let mut file = file::open_regular(path)?;
    let mut buffer = vec![0; file.metadata()?.len().clamp(1, 256 << 10) as usize];
    let mut hasher = Sha256::new();
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// The bytes with backslashes and line ends escaped, as `sha256sum` does it.
pub fn escaped(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    for byte in path.as_os_str().as_bytes() {
        match byte {
            b'\\' => text.extend(b"\\\\"),
            b'\n' => text.extend(b"\\n"),
            b'\r' => text.extend(b"\\r"),
            _ => text.push(*byte),
        }
    }
    text
}

fn sum_line(digest: &str, path: &Path) -> Vec<u8> {
    let name = escaped(path);
    let mark: &[u8] = if name.contains(&b'\\') { b"\\" } else { b"" };
    [mark, digest.as_bytes(), b"  ", &name, b"\n"].concat()
}

pub fn file_line(root: &Path, path: &Path) -> io::Result<Vec<u8>> {
    Ok(sum_line(&file_digest(&root.join(path))?, path))
}

/// Like a file's line, with the digest of the link's target in place of the content's.
pub fn link_line(root: &Path, path: &Path) -> io::Result<Vec<u8>> {
    Ok(sum_line(&link_digest(&root.join(path))?, path))
}

pub fn link_digest(link: &Path) -> io::Result<String> {
    Ok(digest(std::fs::read_link(link)?.as_os_str().as_bytes()))
}

/// Digests by escaped path.
pub fn parse(listing: &[u8]) -> BTreeMap<&[u8], &[u8]> {
    listing.split(|byte| *byte == b'\n').filter_map(parse_line).collect()
}

fn parse_line(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_prefix(b"\\").unwrap_or(line);
    let (digest, rest) = line.split_at_checked(DIGEST_DIGITS)?;
    let path = rest.get("  ".len()..)?;
    Some((path, digest))
}

//! Tells a remote that is away, and may come back, from one that has answered with a refusal.

use std::fmt;

use agentd_core::repo::RepoUrl;

/// What git, curl, ssh and git-lfs say of a connection that was not made, or was cut. All signs
/// are in lower case.
const NO_ANSWER: [&str; 25] = [
    "could not resolve",
    "unable to look up",
    "no such host",
    "failed to connect",
    "unable to connect",
    "couldn't connect",
    "connect to host",
    "connection refused",
    "connection reset",
    "connection closed",
    "closed by remote host",
    "network is unreachable",
    "timed out",
    "i/o timeout",
    "gave no answer for",
    "empty reply from server",
    "recv failure",
    "send failure",
    "non-properly terminated",
    "ssl_error_syscall",
    "rpc failed",
    "early eof",
    "unexpected disconnect",
    "hung up",
    "server error: http",
];

/// A server that refuses may hang up too, and a hook may say anything.
const AN_ANSWER: [&str; 8] = [
    "rejected]",
    "permission denied",
    "authentication",
    "could not read username",
    "not our ref",
    "unadvertised object",
    "corruption",
    "exceeds",
];

/// These stand before an HTTP status. The last is a proxy's.
const BEFORE_STATUS: [&str; 3] =
    ["returned error: ", "rpc failed; http ", "tunnel failed, response "];

/// The error of a remote that did not answer. Whether it ever has is for the caller to know.
#[derive(Debug)]
pub struct Away(pub(crate) String);

impl Away {
    pub(crate) fn is_in_words_of_git(said: &str, url: &RepoUrl) -> bool {
        let said = said.to_lowercase();
        let has = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));

        // A submodule's own server may never have worked.
        if has(&["submodule path"]) && !server_of(url).is_some_and(|server| said.contains(&server))
        {
            return false;
        }
        if let Some(path) = url.local_path() {
            // An unmounted disk leaves an empty folder.
            return !path.exists() || has(&["does not appear to be a git repository"]);
        }

        match status_in(&said) {
            _ if has(&AN_ANSWER) => false,
            Some(status) => matches!(status, 408 | 429 | 500 | 502..),
            None => has(&NO_ANSWER),
        }
    }
}

/// The host, with its port if the address has one.
fn server_of(url: &RepoUrl) -> Option<String> {
    let (host, port) = url.endpoint()?;
    let with_port = format!("{host}:{port}");
    Some(if url.as_str().to_lowercase().contains(&with_port) { with_port } else { host })
}

fn status_in(said: &str) -> Option<u16> {
    BEFORE_STATUS.iter().find_map(|before| said.split_once(before)?.1.get(..3)?.parse().ok())
}

impl fmt::Display for Away {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Away {}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_away(url: &str, said: &str) -> bool {
        Away::is_in_words_of_git(said, &url.to_owned().try_into().unwrap())
    }

    #[test]
    fn a_server_that_does_not_answer_is_away() {
        for said in [
            "unable to access 'https://a.test/r/': Could not resolve host: a.test",
            "unable to access 'https://a.test/r/': Failed to connect to a.test port 443 after 0 ms",
            "unable to access 'https://a.test/r/': The requested URL returned error: 503",
            "unable to access 'https://a.test/r/': The requested URL returned error: 429",
            "error: RPC failed; HTTP 502 curl 22 The requested URL returned error: 502",
            "error: RPC failed; curl 18 transfer closed with outstanding read data early EOF",
            "ssh: connect to host a.test port 22: No route to host",
            "kex_exchange_identification: Connection closed by remote host",
            "the remote gave no answer for 30 s",
            "Could not resolve host: a.test clone of 'https://a.test/l' into submodule path 'l' failed",
        ] {
            assert!(is_away("https://a.test/r", said), "{said}");
        }
    }

    #[test]
    fn a_refusal_is_an_answer_though_the_server_then_hangs_up() {
        for said in [
            "repository 'https://a.test/r/' not found",
            "unable to access 'https://a.test/r/': The requested URL returned error: 403",
            "error: RPC failed; HTTP 413 curl 22 the remote end hung up unexpectedly",
            "git@a.test: Permission denied (publickey). Could not read from remote repository.",
            "unable to access 'https://a.test/r/': server certificate verification failed",
            "couldn't find remote ref refs/pull/9/head",
            "remote error: upload-pack: not our ref 1a2b the remote end hung up unexpectedly",
            "remote: lint timed out ! [remote rejected] 1a2b -> x (pre-receive hook declined)",
            "Could not resolve host: b.test clone of 'https://b.test/l' into submodule path 'l' failed",
        ] {
            assert!(!is_away("https://a.test/r", said), "{said}");
        }
    }

    #[test]
    fn a_local_repository_is_away_if_it_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_str().unwrap();

        assert!(is_away(&format!("{path}/gone"), "repository does not exist"));
        assert!(is_away(path, "'r' does not appear to be a git repository"));
        assert!(!is_away(path, "bad object HEAD early EOF"));
    }
}

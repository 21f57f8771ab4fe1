//! Who may use the TCP port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::{Host, Url};

/// Takes the same time wherever the two differ, and whatever their lengths.
pub fn is_same_secret(given: &[u8], expected: &[u8]) -> bool {
    Sha256::digest(given)[..].ct_eq(&Sha256::digest(expected)[..]).into()
}

/// Where the dashboard is.
#[derive(Clone, Debug)]
pub struct Site {
    pub listens_at: SocketAddr,
    /// Its address behind a reverse proxy.
    pub public_url: Option<Url>,
}

/// The headers of a request that say where it is from, and where it is meant for.
#[derive(Clone, Copy, Default)]
pub struct Provenance<'a> {
    pub host: &'a str,
    pub origin: Option<&'a str>,
    pub fetch_site: Option<&'a str>,
}

impl Site {
    pub fn url(&self) -> String {
        if let Some(public) = &self.public_url {
            return format!("{}/", public.as_str().trim_end_matches('/'));
        }

        let mut local = self.listens_at;
        local.set_ip(match local.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            address => address,
        });
        format!("http://{local}/")
    }

    /// Whoever controls another name could point it here, and their pages would then be ours.
    pub fn answers_to(&self, host: &str) -> bool {
        let Ok(url) = Url::parse(&format!("http://{host}")) else { return false };
        let is_direct =
            matches!(url.host(), Some(Host::Ipv4(_) | Host::Ipv6(_) | Host::Domain("localhost")));
        let is_public = url.host() == self.public_url.as_ref().and_then(Url::host);
        url.username().is_empty() && (is_direct || is_public)
    }

    /// Another port of the same host counts as foreign.
    pub fn is_foreign(&self, Provenance { host, origin, fetch_site }: Provenance) -> bool {
        let public = self.public_url.as_ref().map(|url| url.origin().ascii_serialization());
        let is_own = |origin: &str| {
            origin.strip_prefix("http://") == Some(host) || Some(origin) == public.as_deref()
        };
        origin.is_some_and(|origin| !is_own(origin))
            || fetch_site.is_some_and(|site| !["same-origin", "none"].contains(&site))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(public_url: Option<&str>) -> Site {
        Site {
            listens_at: "0.0.0.0:8766".parse().unwrap(),
            public_url: public_url.map(|url| url.parse().unwrap()),
        }
    }

    #[test]
    fn only_addresses_localhost_and_the_public_name_are_answered() {
        let site = site(Some("https://agentd.test/sub"));
        for host in ["127.0.0.1:8766", "[::1]:9", "192.168.1.5", "LocalHost:1", "agentd.test"] {
            assert!(site.answers_to(host), "{host}");
        }
        for host in [
            "",
            "other.test",
            "localhost.other.test",
            "127.0.0.1.other.test",
            "other.test@localhost",
        ] {
            assert!(!site.answers_to(host), "{host}");
        }
        assert_eq!(site.url(), "https://agentd.test/sub/");
        assert_eq!(self::site(None).url(), "http://127.0.0.1:8766/");
    }

    #[test]
    fn a_request_from_any_other_origin_is_foreign() {
        let is_foreign = |origin, fetch_site| {
            site(Some("https://agentd.test")).is_foreign(Provenance {
                host: "localhost:8766",
                origin,
                fetch_site,
            })
        };
        assert!(!is_foreign(None, None) && !is_foreign(None, Some("none")));
        assert!(!is_foreign(Some("http://localhost:8766"), Some("same-origin")));
        assert!(!is_foreign(Some("https://agentd.test"), None));
        for origin in ["null", "http://localhost:3000", "http://agentd.test", "https://other.test"]
        {
            assert!(is_foreign(Some(origin), None), "{origin}");
        }
        assert!(is_foreign(None, Some("same-site")) && is_foreign(None, Some("cross-site")));
    }
}

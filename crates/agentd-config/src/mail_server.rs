//! The address of an SMTP or IMAP server.

use agentd_core::network::Host;
use url::Url;

#[derive(Clone, Debug, PartialEq)]
pub struct MailServer {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
}

/// Its names are part of a receiver's identity, which is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    /// Only for a server on loopback.
    None,
    StartTls,
    Tls,
}

pub struct Protocol {
    scheme: &'static str,
    plain_port: u16,
    starttls_port: u16,
    tls_port: u16,
}

impl Protocol {
    pub const SMTP: Self =
        Self { scheme: "smtp", plain_port: 25, starttls_port: 587, tls_port: 465 };
    pub const IMAP: Self =
        Self { scheme: "imap", plain_port: 143, starttls_port: 143, tls_port: 993 };
}

impl MailServer {
    pub(crate) fn parse(text: &str, protocol: Protocol) -> Result<Self, String> {
        let scheme = protocol.scheme;
        let form = || {
            format!(
                "write {scheme}://HOST[:PORT] or {scheme}s://HOST[:PORT]; a login goes into user \
                 and password_source"
            )
        };

        let url = Url::parse(text.trim()).map_err(|_| form())?;
        // In an IMAP URL a path names a folder, and only INBOX is read.
        let has_folder = scheme == "imap" && !matches!(url.path(), "" | "/");
        if !url.username().is_empty() || url.password().is_some() || has_folder {
            return Err(form());
        }
        let host: Host = url.host_str().and_then(|host| host.parse().ok()).ok_or_else(form)?;

        let (port, encryption) = match url.scheme().strip_prefix(scheme) {
            Some("s") => (protocol.tls_port, Encryption::Tls),
            Some("") if host.is_loopback() => (protocol.plain_port, Encryption::None),
            Some("") => (protocol.starttls_port, Encryption::StartTls),
            _ => return Err(form()),
        };
        Ok(Self { host: host.bare().to_owned(), port: url.port().unwrap_or(port), encryption })
    }
}

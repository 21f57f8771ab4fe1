//! Connects to the IMAP server, and logs in.

use std::sync::Arc;

use agentd_config::{Encryption, Inbox, MailServer};
use agentd_gateway::tls_client_config;
use agentd_host::blocking;
use anyhow::{Context, Result, anyhow};
use async_imap::Client;
use async_imap::error::Error;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::credentials::from_variable;

type Stream = Either<TcpStream, TlsStream<TcpStream>>;
pub type Session = async_imap::Session<Stream>;

pub async fn log_in(inbox: &Inbox) -> Result<Session> {
    let Inbox { server, user, password_source, .. } = inbox;
    let password = from_variable(password_source)?;
    let client = connect(server).await?;

    // Not in the server's words, which may repeat the password.
    client.login(user, password.expose()).await.map_err(|(error, _)| {
        let variable = password_source.shown();
        match error {
            Error::No(_) | Error::Bad(_) | Error::Validate(_) => {
                anyhow!(
                    "the login of {user} was refused; check user, and the password in {variable}"
                )
            }
            _ => anyhow!("the connection broke during the login"),
        }
    })
}

async fn connect(server: &MailServer) -> Result<Client<Stream>> {
    let MailServer { host, port, encryption } = server;
    let tcp = TcpStream::connect((host.as_str(), *port)).await.context("cannot connect")?;
    // The library writes a command in pieces.
    tcp.set_nodelay(true)?;

    match encryption {
        Encryption::None => greeted(Either::Left(tcp)).await,
        Encryption::Tls => greeted(encrypt(tcp, host).await?).await,
        Encryption::StartTls => {
            let mut client = greeted(Either::Left(tcp)).await?;
            let started = client.run_command_and_check_ok("STARTTLS", None).await;
            started.context("the server refuses STARTTLS; try imaps://")?;

            // The client's buffer is dropped, with anything that was slipped in before TLS.
            let Either::Left(tcp) = client.into_inner() else { unreachable!("it began as plain") };
            Ok(Client::new(encrypt(tcp, host).await?))
        }
    }
}

async fn greeted(stream: Stream) -> Result<Client<Stream>> {
    let mut client = Client::new(stream);
    let greeting = client.read_response().await.ok().flatten();
    greeting.context("there is no IMAP greeting; check the port, and imap:// against imaps://")?;
    Ok(client)
}

async fn encrypt(tcp: TcpStream, host: &str) -> Result<Stream> {
    let connector = TlsConnector::from(Arc::new(blocking(tls_client_config).await));
    let stream = connector.connect(host.to_owned().try_into()?, tcp).await;
    let remedy = "TLS failed (SSL_CERT_FILE names a private authority's certificate)";
    Ok(Either::Right(stream.context(remedy)?))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Returns the error, and the first byte that follows the server's answer to STARTTLS.
    async fn start_tls_with(answer: &str) -> (String, Option<u8>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let server =
            MailServer { host: "127.0.0.1".into(), port, encryption: Encryption::StartTls };

        let serve = async {
            let mut peer = BufReader::new(listener.accept().await.unwrap().0);
            peer.write_all(b"* OK ready\r\n").await.unwrap();
            let mut command = String::new();
            peer.read_line(&mut command).await.unwrap();
            let tag = command.strip_suffix(" STARTTLS\r\n").unwrap();
            peer.write_all(format!("{tag} {answer}\r\n").as_bytes()).await.unwrap();
            peer.fill_buf().await.unwrap().first().copied()
        };
        let (connected, next_byte) = tokio::join!(connect(&server), serve);
        (connected.unwrap_err().to_string(), next_byte)
    }

    #[tokio::test]
    async fn after_starttls_comes_a_handshake_or_nothing() {
        const HANDSHAKE: u8 = 22;

        let (error, next_byte) = start_tls_with("BAD unknown").await;
        assert!(error.contains("refuses STARTTLS"), "{error}");
        assert_eq!(next_byte, None);

        let (error, next_byte) = start_tls_with("OK begin").await;
        assert!(error.starts_with("TLS failed"), "{error}");
        assert_eq!(next_byte, Some(HANDSHAKE));
    }
}
